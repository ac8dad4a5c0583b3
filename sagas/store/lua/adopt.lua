-- Line up for copying the runs, in one page of an index, that an earlier release ended.
--
-- KEYS  1 uncopied  2 copied  3 an ended status's index
-- ARGV  1 where the page begins  2 its length  3 now
-- Returns the page's last run id, or nil at the end.

local page = redis.call('ZRANGEBYLEX', KEYS[3], ARGV[1], '+', 'LIMIT', 0, ARGV[2])
for _, run_id in ipairs(page) do
  if not redis.call('ZSCORE', KEYS[2], run_id) then
    redis.call('ZADD', KEYS[1], 'NX', ARGV[3], run_id)
  end
end
return page[#page] or false
