-- Allow for a jump of the server's clock, unless another process already has.
--
-- KEYS  1 server
-- ARGV  1 the skew that was read  2 the new one
-- Returns 1 if it was changed.

if (redis.call('HGET', KEYS[1], 'skew') or '0') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'skew', ARGV[2])
return 1
