-- Names subjects of the round that is being published. When one is over, all that has changed meanwhile is the next.
-- KEYS: changed, publishing, the lane's state. ARGV: how many, for how long changes gather, and for how long the last of
-- a round are left to the origin that was given them.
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

local round, given_at = unpack(redis.call('HMGET', KEYS[3], 'round', 'given_at'))
local is_given = math.abs(now - (given_at or 0)) < tonumber(ARGV[3])
local lists = is_given and {} or redis.call('SRANDMEMBER', KEYS[2], ARGV[1])
local _, breaks = string.gsub(table.concat(lists), '\n', '')
if #lists > 0 and #lists + breaks < tonumber(ARGV[1]) then redis.call('HSET', KEYS[3], 'given_at', now) end
return { tonumber(round or 0), lag_ms(now), lists }
