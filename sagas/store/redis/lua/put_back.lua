-- Have a message sent again soon, if its queue has a worker whose code has yet to miss it.
--
-- KEYS  1 messages  2 resends  3 queues
-- ARGV  1 the message  2 the code that has just missed it  3 now  4 lease
--       5... each live worker's queue and code
-- Returns 1 if it will be sent again.

local message, field = ARGV[1], '?' .. ARGV[1]
local score = redis.call('ZSCORE', KEYS[1], message)
if not score then return 0 end
local number = math.floor(score / QUEUE_SPAN)
-- This was a copy, and the message is already waiting to be sent.
if number == 0 then return 1 end

local times, tried = string.match(redis.call('HGET', KEYS[2], field) or '0 ', '^(%d+)(.*)$')
local function has_tried(code) return string.find(tried, ' ' .. code .. ' ', 1, true) end
if not has_tried(ARGV[2]) then tried = tried .. ARGV[2] .. ' ' end
for i = 5, #ARGV, 2 do
  if not has_tried(ARGV[i + 1]) and tonumber(redis.call('HGET', KEYS[3], ARGV[i]) or 0) == number then
    times = math.min(times + 1, 10)
    redis.call('HSET', KEYS[2], field, times .. tried)
    -- A commit removes the two fields together, and looks only for this one.
    redis.call('HSETNX', KEYS[2], message, 0)
    redis.call('ZADD', KEYS[1], digits(ARGV[3] + math.floor(times * ARGV[4] / 10)), message)
    return 1
  end
end
return 0
