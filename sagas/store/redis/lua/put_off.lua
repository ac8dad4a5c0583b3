-- Keep in Redis a run that the archive is not done with, and say when to try again.
--
-- KEYS  1 run  2 uncopied  3 copied
-- ARGV  1 run id  2 when
-- Returns nil.

redis.call('ZREM', KEYS[3], ARGV[1])
if redis.call('HEXISTS', KEYS[1], 'digest') == 0 then redis.call('ZADD', KEYS[2], ARGV[2], ARGV[1]) end
