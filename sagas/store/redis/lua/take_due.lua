-- Give a keeper the runs whose timer is up and the messages that nobody has sent.
--
-- KEYS  1 timers  2 messages  3 pulse  4 server
-- ARGV  1 lease  2 most runs  3 most messages  4 now
-- Returns {calm until, run ids, messages}.

local time, lease = tonumber(ARGV[4]), tonumber(ARGV[1])
local pulse = redis.call('HMGET', KEYS[3], 'at', 'calm')
local gap, calm = time - (pulse[1] or 0), tonumber(pulse[2] or 0)
-- An earlier release could leave these in the future.
if gap < -lease then gap, calm = lease, 0 end
if gap > lease / 2 then calm = math.max(calm, time + lease) end
-- Most polls write nothing, and so cost no fsync.
if gap > lease / 10 then redis.call('HSET', KEYS[3], 'at', digits(time), 'calm', digits(calm)) end
note_time(KEYS[4], redis.call('HGET', KEYS[4], 'latest'), time)

local function take(key, limit)
  local due = redis.call('ZRANGEBYSCORE', key, 0, digits(time), 'LIMIT', 0, limit)
  for _, member in ipairs(due) do
    redis.call('ZADD', key, digits(time + math.floor(lease / 4)), member)
  end
  return due
end
return {calm, take(KEYS[1], ARGV[2]), take(KEYS[2], ARGV[3])}
