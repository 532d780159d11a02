-- One step in building a filter. KEYS: state, bits. ARGV: the step, the builder's token, the steps before this one,
-- then the capacity for "begin", or two hashes for each id for "add".
-- Returns 0 if a flush, a wipe or a failover has come between, and the filter must stay unfinished.

local step, token = ARGV[1], ARGV[2]
if step == 'check' then
  local state = redis.call('HMGET', KEYS[1], 'ready', 'added', 'capacity')
  local is_good = state[1] and redis.call('EXISTS', KEYS[2]) == 1 and tonumber(state[2]) <= tonumber(state[3])
  return is_good and now_ms() - state[1] < 24 * 3600 * 1000 and 1 or 0
end
if step == 'begin' then
  -- Ten bits an id and seven probes let about 1% of unknown ids through.
  local bits = ARGV[4] * 10
  redis.call('UNLINK', KEYS[1], KEYS[2])
  redis.call('SETBIT', KEYS[2], bits - 1, 0)
  redis.call('HSET', KEYS[1], 'bits', bits, 'capacity', ARGV[4], 'added', 0, 'token', token, 'pages', 1)
  return 1
end

local state = redis.call('HMGET', KEYS[1], 'token', 'pages')
if state[1] ~= token or state[2] ~= ARGV[3] then return 0 end
for arg = 4, #ARGV, 2 do filter_add(KEYS[1], KEYS[2], ARGV[arg], ARGV[arg + 1]) end
redis.call('HINCRBY', KEYS[1], 'pages', 1)
if step == 'finish' then redis.call('HSET', KEYS[1], 'ready', now_ms()) end
return 1
