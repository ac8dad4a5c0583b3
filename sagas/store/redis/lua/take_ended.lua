-- Give a keeper the runs to copy to the archive, and those whose retention is over.
--
-- KEYS  1 uncopied  2 copied
-- ARGV  1 retention, or '' to remove none  2 for how long others won't get them  3 most of each
--       4 now
-- Returns {runs to copy, runs to remove}.

local time = tonumber(ARGV[4])

local function take(key, up_to)
  local due = redis.call('ZRANGEBYSCORE', key, '-inf', digits(up_to), 'LIMIT', 0, ARGV[3])
  for _, run_id in ipairs(due) do redis.call('ZADD', key, digits(up_to + ARGV[2]), run_id) end
  return due
end

return {take(KEYS[1], time), ARGV[1] == '' and {} or take(KEYS[2], time - ARGV[1])}
