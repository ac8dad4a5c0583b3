-- Erase the next page of a redacted run's payloads.
--
-- KEYS  1 run
-- ARGV  1 the run's `erasing`  2 the cursor, or '' when none is left  3 about how many bytes
-- Returns {the next cursor, how many were erased}, or nil once that erasure is over.

if redis.call('HGET', KEYS[1], 'erasing') ~= ARGV[1] then return false end
if ARGV[2] == '' then
  redis.call('HDEL', KEYS[1], 'erasing')
  return false
end
local erased = 0
local cursor = scan_page(KEYS[1], ARGV[2], tonumber(ARGV[3]), function(name)
  if string.find(name, '^p:[^+]') and not string.find(ARGV[1], name, 1, true) then
    erased = erased + redis.call('HDEL', KEYS[1], name)
  end
end)
return {cursor, erased}
