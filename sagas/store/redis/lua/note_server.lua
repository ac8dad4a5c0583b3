-- Change the namespace's record of its server, unless either has changed since they were read.
--
-- KEYS  1 server
-- ARGV  1 this server's id  2 the record's version  3... fields and values
-- Returns 1 if it was changed.

if server_id() ~= ARGV[1] or (redis.call('HGET', KEYS[1], 'version') or '0') ~= ARGV[2] then
  return 0
end
apply('HSET', KEYS[1], 3, #ARGV)
redis.call('HINCRBY', KEYS[1], 'version', 1)
return 1
