-- Replace a run with its tombstone, unless it has changed since it was copied.
--
-- KEYS  1 run  2 journal  3 leases  then each sorted set that may name it
-- ARGV  1 run id  2 head  3 the copy's digest
-- Returns nil.
--
-- No head ever comes twice, so an equal one means that the copy is this very run.

local run = KEYS[1]
local stored = redis.call('HMGET', run, 'head', 'digest', 'revision', 'status')
if stored[1] ~= ARGV[2] or stored[2] then return end
local commits = redis.call('LLEN', KEYS[2])
redis.call('UNLINK', run, KEYS[2], KEYS[3])
-- With no `revision`, a release that knows no tombstones can't commit on top of one.
redis.call('HSET', run, 'head', ARGV[2], 'digest', ARGV[3], 'was', stored[3],
  'status', stored[4], 'commits', commits)
for i = 4, #KEYS do redis.call('ZREM', KEYS[i], ARGV[1]) end
