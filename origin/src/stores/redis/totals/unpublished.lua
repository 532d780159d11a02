-- Names subjects of the round that is being published. When one is over, all that has changed meanwhile is the next.
-- KEYS: changed, publishing, the lane's state. ARGV: how many, and for how long changes gather.
-- Returns {the round, the lag, lists of subjects}.

local now = now_ms()
if redis.call('EXISTS', KEYS[2]) == 0 and redis.call('EXISTS', KEYS[1]) == 1 then
  local since = tonumber(redis.call('HGET', KEYS[3], 'changed_since') or 0)
  if math.abs(now - since) >= tonumber(ARGV[2]) then
    redis.call('RENAME', KEYS[1], KEYS[2])
    -- The time keeps rounds apart across a wipe.
    local round = math.max(now, (redis.call('HGET', KEYS[3], 'round') or 0) + 1)
    redis.call('HSET', KEYS[3], 'publishing_since', since, 'round', round)
    redis.call('HDEL', KEYS[3], 'changed_since')
  end
end
return { tonumber(redis.call('HGET', KEYS[3], 'round') or 0), lag_ms(now), redis.call('SRANDMEMBER', KEYS[2], ARGV[1]) }
