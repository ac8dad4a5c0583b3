-- Extend a lease that has not been given up.
--
-- KEYS  1 run  2 leases
-- ARGV  1 lease name  2 length
-- Returns 1 if it is still held.

if redis.call('HEXISTS', KEYS[2], ARGV[1]) == 0 then return 0 end
redis.call('HSET', KEYS[2], ARGV[1], digits(now() + ARGV[2]))
-- A keeper that has already read the old end must not commit on it.
redis.call('HINCRBY', KEYS[1], 'revision', 1)
return 1
