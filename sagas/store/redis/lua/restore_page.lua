-- Write a page of an archived run behind its tombstone, where no reader looks yet.
-- Any number of processes may write the same page.
--
-- KEYS  1 run  2 journal
-- ARGV  1 the tombstone's head  2 how many entries come before these  3 how many these are
--       then the entries, and then fields and values
-- Returns nil.

local stored, last_entry = redis.call('HMGET', KEYS[1], 'head', 'digest'), 3 + ARGV[3]
if stored[1] ~= ARGV[1] or not stored[2] then return end
local written = redis.call('LLEN', KEYS[2]) - ARGV[2]
if written >= 0 then apply('RPUSH', KEYS[2], 4 + written, last_entry) end
apply('HSET', KEYS[1], last_entry + 1, #ARGV)
