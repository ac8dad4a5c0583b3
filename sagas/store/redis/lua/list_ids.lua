-- The next ids of some indexes, newest first.
--
-- KEYS  the indexes, and last another that covers every match too
-- ARGV  1 highest  2 lowest, both as ZRANGE BYLEX takes them  3 how many of each index
-- Returns each index's ids as one text. The last index alone is read if it has fewer in range.

local count = 0
for i = 1, #KEYS - 1 do count = count + redis.call('ZLEXCOUNT', KEYS[i], ARGV[2], ARGV[1]) end
local first, last = 1, #KEYS - 1
if redis.call('ZLEXCOUNT', KEYS[#KEYS], ARGV[2], ARGV[1]) < count then
  first, last = #KEYS, #KEYS
end

local found = {}
for i = first, last do
  local ids = redis.call('ZRANGE', KEYS[i], ARGV[1], ARGV[2], 'BYLEX', 'REV', 'LIMIT', 0, ARGV[3])
  found[#found + 1] = table.concat(ids, ' ')
end
return found
