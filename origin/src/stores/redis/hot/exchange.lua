-- One origin's turn: leaves its rates, extends the promotions that it sees cause for, and reads everyone's.
-- KEYS: reports, promoted keys, pins. ARGV: the origin, its report or nothing, the cool-down, the most keys, then
-- the names to extend. A report is stored after the 13 digits of the time at which it runs out.
-- Returns {the other origins' reports, promoted names, pins and their ends and rates}.

local now = now_ms()
if ARGV[2] ~= '' then redis.call('HSET', KEYS[1], ARGV[1], string.format('%013.0f', now + 500) .. ARGV[2]) end

local reports, all = {}, redis.call('HGETALL', KEYS[1])
for index = 1, #all, 2 do
  if tonumber(string.sub(all[index + 1], 1, 13)) < now then
    redis.call('HDEL', KEYS[1], all[index])
  elseif all[index] ~= ARGV[1] then
    reports[#reports + 1] = string.sub(all[index + 1], 14)
  end
end

redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now)
for index = 5, #ARGV do redis.call('ZADD', KEYS[2], now + ARGV[3], ARGV[index]) end
redis.call('ZREMRANGEBYRANK', KEYS[2], 0, -1 - ARGV[4])

local pins = {}
all = redis.call('HGETALL', KEYS[3])
for index = 1, #all, 2 do
  local ends, rate = string.match(all[index + 1], '^(%d+) (%d+)$')
  if ends ~= '0' and tonumber(ends) <= now then
    redis.call('HDEL', KEYS[3], all[index])
  else
    pins[#pins + 1] = { all[index], ends, rate }
  end
end
return { reports, redis.call('ZRANGE', KEYS[2], 0, -1), pins }
