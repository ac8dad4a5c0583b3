-- Note which queue each message is going to, unless it has been claimed meanwhile.
--
-- KEYS  1 messages  2 queues
-- ARGV  1 now  2... messages and their queues
-- Returns nil.

for i = 2, #ARGV, 2 do
  redis.call('ZADD', KEYS[1], 'XX', digits(queue_base(KEYS[2], ARGV[i + 1]) + ARGV[1]), ARGV[i])
end
