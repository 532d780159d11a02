-- Begins or joins the loads of some heads. KEYS: heads. ARGV: a new token, how long a head without members lives.
-- Returns for each {token, cursor}, or nil if it is loaded.

local fences = {}
for index, head in ipairs(KEYS) do
  local state = redis.call('HMGET', head, 'loaded', 'token', 'cursor', 'rev')
  if not state[2] then
    redis.call('HSET', head, 'token', ARGV[1])
    if not state[4] then redis.call('PEXPIRE', head, ARGV[2]) end
  end
  fences[index] = not state[1] and { state[2] or ARGV[1], state[3] or '' }
end
return fences
