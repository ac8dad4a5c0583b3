-- Note that the archive has all that it should of a run, unless the run has changed meanwhile.
--
-- KEYS  1 run  2 uncopied  3 copied
-- ARGV  1 run id  2 head  3 when its retention began, or '' if it has not ended
-- Returns nil.

local stored = redis.call('HMGET', KEYS[1], 'head', 'digest')
if (stored[1] or '') ~= ARGV[2] or stored[2] then return end
redis.call('ZREM', KEYS[2], ARGV[1])
if ARGV[3] == '' then
  redis.call('ZREM', KEYS[3], ARGV[1])
else
  redis.call('ZADD', KEYS[3], ARGV[3], ARGV[1])
end
