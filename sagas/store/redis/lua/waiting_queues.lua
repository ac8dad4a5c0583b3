-- List the queues that have unclaimed messages.
--
-- KEYS  1 messages  2 queues  3 claimed
-- Returns {name, messages waiting, when its newest claimed message was sent} for each.

local queues, waiting = redis.call('HGETALL', KEYS[2]), {}
for i = 1, #queues, 2 do
  local name, base = queues[i], queues[i + 1] * QUEUE_SPAN
  local count = redis.call('ZCOUNT', KEYS[1], digits(base), '(' .. digits(base + QUEUE_SPAN))
  if count > 0 then
    waiting[#waiting + 1] = {name, count, tonumber(redis.call('ZSCORE', KEYS[3], name) or 0)}
  end
end
return waiting
