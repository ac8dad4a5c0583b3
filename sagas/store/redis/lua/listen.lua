-- Note the alert topics that a keeper's app handles.
--
-- KEYS  1 topics
-- ARGV  1 how long a topic is remembered  2 now  3... the topics
-- Returns every topic that some keeper has noted in that time.

local time, memory = tonumber(ARGV[2]), tonumber(ARGV[1])
for i = 3, #ARGV do
  -- Most calls write nothing, and so cost no fsync.
  if time - (redis.call('ZSCORE', KEYS[1], ARGV[i]) or 0) > memory / 100 then
    redis.call('ZADD', KEYS[1], digits(time), ARGV[i])
  end
end
return redis.call('ZRANGEBYSCORE', KEYS[1], digits(time - memory), '+inf')
