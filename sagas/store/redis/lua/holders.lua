-- Say, at one instant, which run heads each lock's queue.
--
-- KEYS  the locks
-- Returns a run id, or '', for each.

local heads = {}
for i, lock in ipairs(KEYS) do heads[i] = redis.call('ZRANGE', lock, 0, 0)[1] or '' end
return heads
