-- Note that a worker is consuming, and forget those that have gone silent.
--
-- KEYS  1 workers
-- ARGV  1 the worker's note  2 for how long it holds, or 0 to withdraw it  3 now
-- Returns nil.

local time = tonumber(ARGV[3])
redis.call('ZADD', KEYS[1], digits(time + ARGV[2]), ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, digits(time))
