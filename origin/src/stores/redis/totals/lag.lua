-- For how many milliseconds the oldest change has been unpublished. KEYS: changed, publishing, the lane's state.
local function lag_ms(now)
  local field = redis.call('EXISTS', KEYS[2]) == 1 and 'publishing_since' or 'changed_since'
  return math.max(now - (redis.call('HGET', KEYS[3], field) or now), 0)
end

