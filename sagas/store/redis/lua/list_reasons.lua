-- Read why each of some runs is parked, oldest first.
--
-- KEYS  1 the index of parked runs  2 what every run's key begins with
-- ARGV  1 where in the index to start  2 how many to read
-- Returns one text of ids, each followed by its reason's code, or by `?` if none can be read.

local words = {}
for _, id in ipairs(redis.call('ZRANGEBYLEX', KEYS[1], ARGV[1], '+', 'LIMIT', 0, ARGV[2])) do
  local header = redis.call('HGET', KEYS[2] .. id, 'header') or ''
  local _, last = string.find(header, '"cause":{"code":"', 1, true)
  words[#words + 1] = id
  words[#words + 1] = last and string.match(header, '^[%l_]+', last + 1) or '?'
end
return table.concat(words, ' ')
