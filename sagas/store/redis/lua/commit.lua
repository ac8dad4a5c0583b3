-- Append one commit to a run, if nobody else has since it was loaded.
--
-- KEYS  1 run  2 journal  3 leases  4 timers  5 mail  6 resends  7 claimed
--       8 old status index  9 new status index  10 queues  11 counts  12 uncopied  13 copied
--       14 server
--       and, for a new run:  15 plans  16 starts  17 all  18 saga index
--       then the broker's list for each parcel
--       and last, the run's locks, if it waits for them or leaves them
-- ARGV  1 run id  2 revision  3 head  4 journal length  5 timer or ''  6 entry or ''
--       7 bytes added  8 claimed queue or ''  9 when that message was sent
--       10 plan hash  11 plan or ''  12 start key or ''  13 fingerprint  14 now
--       15 'wait', 'leave' or ''  16 how many locks  17 an `erasing` or ''  18 1 to archive
--       19 a status to tell waiters of, or ''  20 the server that the caller has checked
--       21 1 if the commit allows for any loss so far
--       then seven lists, each after its length: run fields and values; leases and their ends;
--       ended leases; queues (or '') and messages; ended messages; counters to raise; parcels
-- Returns 'committed', 'stale', 'key_taken', or 'hold WHY' if the run must first be held. Or, to be
-- called again: 'no_plan', with the plan; 'removed', once the run is back from the archive;
-- 'unchecked', once this server has been checked.
--
-- A script has no rollback, so every check comes before the first write. The shebang that
-- scripts.py adds makes a full or read-only Redis refuse the script before it starts.

local run, journal, leases, timers, mail, resends, claimed = unpack(KEYS, 1, 7)
local run_id, entry = ARGV[1], ARGV[6]

local here, known = server_id(), redis.call('HMGET', KEYS[14], 'id', 'loss', 'why', 'latest')
if here ~= '' and (here ~= ARGV[20] or here ~= known[1]) then return 'unchecked' end

local stored = redis.call('HMGET', run, 'revision', 'head', 'digest', 'loss')
-- Even if the head differs: only the journal can tell a stale commit from a repeated one.
if stored[3] then return 'removed' end
if (stored[1] or '0') ~= ARGV[2] or (stored[2] or '') ~= ARGV[3] then
  -- An entry holds its commit's random id, so an equal one is this very commit.
  if entry ~= '' and redis.call('LINDEX', journal, ARGV[4]) == entry then
    -- WAIT covers only the connection's own writes, so the repeat makes one.
    redis.call('LSET', journal, ARGV[4], entry)
    return 'committed'
  end
  return 'stale'
end
if stored[4] ~= known[2] and known[2] and ARGV[21] ~= '1' then return 'hold ' .. known[3] end

if ARGV[10] ~= '' then
  local plans, starts, key = KEYS[15], KEYS[16], ARGV[12]
  local taken = key ~= '' and redis.call('HGET', starts, key)
  if taken then
    redis.call('HSET', starts, key, taken) -- for WAIT, as above
    return 'key_taken'
  end
  if redis.call('HEXISTS', plans, ARGV[10]) == 0 then
    if ARGV[11] == '' then return 'no_plan' end
    redis.call('HSET', plans, ARGV[10], ARGV[11])
  end
  if key ~= '' then redis.call('HSET', starts, key, run_id .. ' ' .. ARGV[13]) end
  redis.call('ZADD', KEYS[17], 0, run_id)
  redis.call('ZADD', KEYS[18], 0, run_id)
end

note_time(KEYS[14], known[4], ARGV[14])
if ARGV[5] == '' then
  redis.call('ZREM', timers, run_id)
else
  redis.call('ZADD', timers, ARGV[5], run_id)
end

local first_in_all = ARGV[15] == 'wait'
for i = #KEYS - ARGV[16] + 1, #KEYS do
  local lock = KEYS[i]
  if ARGV[15] == 'wait' then
    local tail = redis.call('ZRANGE', lock, -1, -1, 'WITHSCORES')[2] or 0
    redis.call('ZADD', lock, 'NX', digits(tail + 1), run_id)
    first_in_all = first_in_all and redis.call('ZRANK', lock, run_id) == 0
  else
    local was_first = redis.call('ZRANK', lock, run_id) == 0
    redis.call('ZREM', lock, run_id)
    local heir = was_first and redis.call('ZRANGE', lock, 0, 0)[1]
    if heir then redis.call('ZADD', timers, ARGV[14], heir) end
  end
end
-- The last holder may have left since this run looked, and the timer above has replaced its call.
if first_in_all then redis.call('ZADD', timers, ARGV[14], run_id) end
if entry == '' then return 'committed' end

redis.call('RPUSH', journal, entry)
local size = redis.call('HINCRBY', run, 'size', ARGV[7])
if stored[4] ~= known[2] and known[2] then redis.call('HSET', run, 'loss', known[2]) end
if KEYS[8] ~= KEYS[9] then
  redis.call('ZREM', KEYS[8], run_id)
  redis.call('ZADD', KEYS[9], 0, run_id)
end
if ARGV[8] ~= '' then redis.call('ZADD', claimed, 'GT', ARGV[9], ARGV[8]) end
if ARGV[17] ~= '' and size > 262144 then -- PAGE_BYTES
  -- Too much for one script. Whoever loads the run finishes this first, and a keeper will.
  redis.call('HSET', run, 'erasing', ARGV[17])
  redis.call('ZADD', timers, ARGV[14], run_id)
elseif ARGV[17] ~= '' then
  for _, name in ipairs(redis.call('HKEYS', run)) do
    if string.find(name, '^p:[^+]') then redis.call('HDEL', run, name) end
  end
end
if ARGV[18] == '1' then
  redis.call('ZADD', KEYS[12], ARGV[14], run_id)
  redis.call('ZREM', KEYS[13], run_id)
  redis.call('HDEL', run, 'recent')
end

local position = 22
local function next_list()
  local first = position + 1
  position = first + tonumber(ARGV[position])
  return first, position - 1
end

apply('HSET', run, next_list())
apply('HSET', leases, next_list())
apply('HDEL', leases, next_list())
local first, last = next_list()
for i = first, last, 2 do
  redis.call('ZADD', mail, digits(queue_base(KEYS[10], ARGV[i]) + ARGV[14]), ARGV[i + 1])
end
first, last = next_list()
apply('ZREM', mail, first, last)
for i = first, last do
  if redis.call('HDEL', resends, ARGV[i]) == 1 then redis.call('HDEL', resends, '?' .. ARGV[i]) end
end
first, last = next_list()
for i = first, last do redis.call('HINCRBY', KEYS[11], ARGV[i], 1) end

-- These are only hints, so an access list or a key of another type must not fail the commit.
first, last = next_list()
for i = first, last do redis.pcall('LPUSH', KEYS[#KEYS - ARGV[16] - last + i], ARGV[i]) end
if ARGV[19] ~= '' then redis.pcall('PUBLISH', run, ARGV[19]) end
return 'committed'
