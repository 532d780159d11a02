-- Reads a head, and a small slice whole, in one step, so that no traffic can come between.
-- KEYS: the head, every members key. ARGV: the most members beside those in the head.
-- Returns {the head, those users and registers or nil if there are more}, or nil if it is not loaded.

local head, members = redis.call('GET', KEYS[1]), {}
if not head or string.byte(head) == 0 then return nil end
for key = 2, #KEYS do
  local size = redis.call('HLEN', KEYS[key])
  if #members / 2 + size > tonumber(ARGV[1]) then return { head, false } end
  if size > 0 then
    for _, field in ipairs(redis.call('HGETALL', KEYS[key])) do members[#members + 1] = field end
  end
end
return { head, members }
