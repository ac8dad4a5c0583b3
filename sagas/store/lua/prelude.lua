-- Put before every script.

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Lua would print a large number with an exponent, and lose its last digits.
local function digits(number)
  return string.format('%.0f', number)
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

-- Call a command with a range of the arguments. In slices, since unpack has a limit.
local function apply(command, key, first, last)
  for from = first, last, 1000 do
    redis.call(command, key, unpack(ARGV, from, math.min(from + 999, last)))
  end
end

