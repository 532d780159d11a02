-- Reads a small lane whole and checks its head, in one step, so that no traffic can come between.
-- KEYS: the head, every members key. ARGV: the most members, whether to mend the head.
-- Returns {the head's count, the right count, users and stamps}, or nil if it is larger or not loaded.

local state = redis.call('HMGET', KEYS[1], 'loaded', 'likes')
if not state[1] then return nil end

local counted, likes, members = tonumber(state[2] or 0), 0, {}
for key = 2, #KEYS do
  local size = redis.call('HLEN', KEYS[key])
  if #members / 2 + size > tonumber(ARGV[1]) then return nil end
  if size > 0 then
    local fields = redis.call('HGETALL', KEYS[key])
    for i = 1, #fields, 2 do
      members[#members + 1] = fields[i]
      members[#members + 1] = fields[i + 1]
      likes = likes + 1 - tonumber(fields[i + 1]) % 2
    end
  end
end
if likes ~= counted and ARGV[2] == '1' then redis.call('HSET', KEYS[1], 'likes', likes) end
return { counted, likes, members }
