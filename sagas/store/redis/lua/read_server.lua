-- Read which server this is, and what the namespace knows of the last one.
--
-- KEYS  1 server  2... the index of each unfinished status
-- Returns {now, this server's id, the record's fields and values, how many runs are unfinished,
-- the oldest one's id or ''}.

local count, oldest = 0, ''
for i = 2, #KEYS do
  count = count + redis.call('ZCARD', KEYS[i])
  local first = redis.call('ZRANGE', KEYS[i], 0, 0)[1]
  if first and (oldest == '' or first < oldest) then oldest = first end
end
return {now(), server_id(), redis.call('HGETALL', KEYS[1]), count, oldest}
