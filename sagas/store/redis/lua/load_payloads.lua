-- Read the first of some payloads: as many as make a page, and at least one.
--
-- KEYS  1 run
-- ARGV  1 about how many bytes  2... their digests
-- Returns each payload or nil, in order; or only nil if the run has left for the archive.

if redis.call('HEXISTS', KEYS[1], 'digest') == 1 then return false end
local found, room = {}, tonumber(ARGV[1])
for i = 2, #ARGV do
  local stored = redis.call('HGET', KEYS[1], 'p:' .. ARGV[i])
  found[i - 1] = stored
  room = room - #(stored or '')
  if room <= 0 then break end
end
return found
