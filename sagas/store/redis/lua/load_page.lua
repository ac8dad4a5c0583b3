-- Read the next page of a large run's fields, if the run is as it was.
--
-- KEYS  1 run
-- ARGV  1 its head  2 the cursor  3 about how many bytes  4 1 to leave payloads empty
-- Returns {the next cursor, how many fields the run has, fields and values}, or nil.

local stored = redis.call('HMGET', KEYS[1], 'head', 'digest')
if stored[1] ~= ARGV[1] or stored[2] then return false end
local fields = {}
local cursor = scan_page(KEYS[1], ARGV[2], tonumber(ARGV[3]), function(name, value)
  fields[#fields + 1] = name
  fields[#fields + 1] = ARGV[4] == '1' and string.find(name, '^p:') and '' or value
end)
return {cursor, redis.call('HLEN', KEYS[1]), fields}
