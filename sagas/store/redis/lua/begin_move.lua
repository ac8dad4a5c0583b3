-- Close a namespace that has no key prefix, so that its keys can be moved under one.
--
-- KEYS  1 its plans  2 the plans under the prefix
-- ARGV  1 the prefix
-- Returns the prefix that the namespace moves to, which an earlier call may have chosen.
--
-- The prefix takes the place of the plans. Every release reads that key as a hash before it stores
-- a new run, so a process that still has no prefix fails there, and uses no start key again.

if redis.call('TYPE', KEYS[1]).ok == 'string' then return redis.call('GET', KEYS[1]) end
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('RENAME', KEYS[1], KEYS[2]) end
redis.call('SET', KEYS[1], ARGV[1])
return ARGV[1]
