-- Give a keeper one queue's lost messages, and mark them as sent again.
--
-- KEYS  1 messages  2 resends  3 queues
-- ARGV  1 queue  2 sent before  3 lease  4 most messages  5 now
-- Returns the messages.

local base, time = queue_base(KEYS[3], ARGV[1]), tonumber(ARGV[5])
local lost = redis.call(
  'ZRANGEBYSCORE', KEYS[1], digits(base), '(' .. digits(base + ARGV[2]), 'LIMIT', 0, ARGV[4])
for _, message in ipairs(lost) do
  -- Backoff: it counts as sent 0, 1, 3, 7 and at most 15 leases from now.
  local times = math.min(redis.call('HINCRBY', KEYS[2], message, 1), 5)
  redis.call('ZADD', KEYS[1], digits(base + time + (2 ^ (times - 1) - 1) * ARGV[3]), message)
end
return lost
