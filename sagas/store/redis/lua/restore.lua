-- Lift a run's tombstone, if that is still the one that was read and every page is behind it.
--
-- KEYS  1 run  2 journal  3 plans  4 copied  5... its indexes
-- ARGV  1 run id  2 the tombstone's head  3 plan hash  4 plan  5 now
--       6 how many entries the pages had  7 how many fields  8... the other fields and values
-- Returns nil.

local run, TOMBSTONE_FIELDS = KEYS[1], 5
local stored = redis.call('HMGET', run, 'head', 'digest')
if stored[1] ~= ARGV[2] or not stored[2] then return end
-- Between two pages, others may have brought the run back and removed it again.
if redis.call('LLEN', KEYS[2]) ~= tonumber(ARGV[6]) then return end
if redis.call('HLEN', run) < ARGV[7] + TOMBSTONE_FIELDS then return end
redis.call('HDEL', run, 'digest', 'commits', 'was')
apply('HSET', run, 8, #ARGV)
redis.call('HSETNX', KEYS[3], ARGV[3], ARGV[4])
-- If the commit that wanted it never comes, it leaves again after another retention.
redis.call('ZADD', KEYS[4], ARGV[5], ARGV[1])
for i = 5, #KEYS do redis.call('ZADD', KEYS[i], 0, ARGV[1]) end
