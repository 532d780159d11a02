-- Leases the oldest entries of an outbox. KEYS: outbox, its state, its users. ARGV: a token, the lease's length, how many
-- operations are wanted. Returns {last id, operations, each entry's two lists of changes, lists of the users who may have
-- rows}, or nil if it is empty or leased.

local now = now_ms()
if tonumber(redis.call('HGET', KEYS[2], 'leased_until') or 0) > now then return nil end

local wanted, last, size, bodies, step = tonumber(ARGV[3]), nil, 0, {}, 1
while size < wanted do
  local entries = redis.call('XRANGE', KEYS[1], last and '(' .. last or '-', '+', 'COUNT', step)
  for _, entry in ipairs(entries) do
    if size < wanted then last, size, bodies[#bodies + 1] = entry[1], size + entry[2][2], { entry[2][4], entry[2][6] or '' } end
  end
  if #entries < step then break end
  -- Entries of the size seen so far would just fill the batch.
  step = math.min(math.ceil((wanted - size) * #bodies / size), 16 * #bodies)
end
if not last then return nil end

redis.call('HSET', KEYS[2], 'lease', ARGV[1], 'leased_until', now + ARGV[2])
local users = redis.call('XRANGE', KEYS[3], '-', last)
for index, entry in ipairs(users) do users[index] = entry[2][2] end
return { last, size, bodies, users }
