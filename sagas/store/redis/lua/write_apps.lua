-- Change the namespace's record of its apps, unless it has changed since it was read.
--
-- KEYS  1 apps
-- ARGV  1 the version that was read, or ''  2 the new version  3 the new record
-- Returns 1 if it was changed.

if (redis.call('HGET', KEYS[1], 'version') or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'version', ARGV[2], 'record', ARGV[3])
return 1
