-- After a loss, make the next page of unfinished runs due, so that keepers hold them.
-- A run that changes its status meanwhile is held by that very commit.
--
-- KEYS  1 server  2 timers  3... the index of each unfinished status
-- ARGV  1 the page's length
-- Returns 1 if more is left. The record's `sweep` is an index's number and where to go on in it.

local index, from = string.match(redis.call('HGET', KEYS[1], 'sweep') or '', '^(%d+) (.+)$')
if not index then return 0 end
local page = redis.call('ZRANGEBYLEX', KEYS[3 + index], from, '+', 'LIMIT', 0, ARGV[1])
local time = redis.call('HGET', KEYS[1], 'latest') or digits(now())
for _, run_id in ipairs(page) do redis.call('ZADD', KEYS[2], 'LT', time, run_id) end
if #page == tonumber(ARGV[1]) then
  redis.call('HSET', KEYS[1], 'sweep', index .. ' (' .. page[#page])
elseif KEYS[4 + index] then
  redis.call('HSET', KEYS[1], 'sweep', (index + 1) .. ' -')
else
  redis.call('HDEL', KEYS[1], 'sweep')
  return 0
end
return 1
