-- Put before every script.

-- The server's own clock, which can jump. A time to store comes from the caller (see clock.py).
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Lua would print a large number with an exponent, and lose its last digits.
local function digits(number)
  return string.format('%.0f', number)
end

local function clock(server)
  local known = redis.call('HMGET', server, 'skew', 'latest')
  return {now(), tonumber(known[1] or 0), tonumber(known[2] or 0)}
end

-- The store's time never goes back past `latest`, which is kept to within a second.
local function note_time(server, latest, time)
  if time - (latest or 0) > 1000 then redis.call('HSET', server, 'latest', digits(time)) end
end

-- A message's score is its queue's number times this span, plus a time. So one sorted set serves
-- every queue, and a claim removes its message without knowing where it was sent. Number 0, for
-- the name '', holds what nobody has sent yet.
local QUEUE_SPAN = 2 ^ 42

local function queue_base(queues, name)
  if name == '' then return 0 end
  local number = redis.call('HGET', queues, name)
  if not number then
    number = redis.call('HLEN', queues) + 1
    redis.call('HSET', queues, name, number)
  end
  return number * QUEUE_SPAN
end

-- This server's process, and the master that it last took over from. '' if INFO is hidden.
local function server_id()
  local info = redis.pcall('INFO', 'server', 'replication')
  if type(info) ~= 'string' then return '' end
  local _, process = string.find(info, '\nrun_id:', 1, true)
  if not process then return '' end
  local _, former = string.find(info, '\nmaster_replid2:', process, true)
  return string.match(info, '^%w*', process + 1)
    .. ' ' .. (former and string.match(info, '^0*(%w*)', former + 1) or '')
end

-- Visit a hash's next fields, to about so many bytes. Returns the next cursor.
local function scan_page(key, cursor, room, visit)
  repeat
    -- Few at a time, since each may hold a megabyte.
    local reply = redis.call('HSCAN', key, cursor, 'COUNT', 2)
    for i = 1, #reply[2], 2 do
      visit(reply[2][i], reply[2][i + 1])
      room = room - #reply[2][i + 1] - 200
    end
    cursor = reply[1]
  until cursor == '0' or room <= 0
  return cursor
end

-- Call a command with a range of the arguments. In slices, since unpack has a limit.
local function apply(command, key, first, last)
  for from = first, last, 1000 do
    redis.call(command, key, unpack(ARGV, from, math.min(from + 999, last)))
  end
end

