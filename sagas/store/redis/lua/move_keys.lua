-- Rename some keys. A rename takes no longer for a large key than for a small one.
--
-- KEYS  each key, followed by its new name
-- Returns the keys that stay, because their new name is taken.

local staying = {}
for i = 1, #KEYS, 2 do
  if redis.call('EXISTS', KEYS[i]) == 1 and redis.call('RENAMENX', KEYS[i], KEYS[i + 1]) == 0 then
    table.insert(staying, KEYS[i])
  end
end
return staying
