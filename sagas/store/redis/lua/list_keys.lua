-- One step of a scan for the runs whose start keys fit a pattern.
--
-- KEYS  1 starts
-- ARGV  1 cursor  2 pattern  3 about how many keys to look at
-- Returns {the next cursor, the ids as one text}.

local reply = redis.call('HSCAN', KEYS[1], ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3])
local ids = {}
for i = 2, #reply[2], 2 do ids[#ids + 1] = string.match(reply[2][i], '^%S+') end
return {reply[1], table.concat(ids, ' ')}
