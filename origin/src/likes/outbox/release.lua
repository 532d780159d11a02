-- Ends a lease. KEYS: outbox, its state. ARGV: the token, and to trim what was taken, its last id and operations.
-- Returns 0 if the lease is no longer the caller's: another relay took over, or Redis was wiped.

if redis.call('HGET', KEYS[2], 'lease') ~= ARGV[1] then return 0 end
if ARGV[2] then
  local ms, sequence = string.match(ARGV[2], '^(%d+)-(%d+)$')
  redis.call('XTRIM', KEYS[1], 'MINID', ms .. '-' .. (sequence + 1))
  redis.call('HINCRBY', KEYS[2], 'backlog', -ARGV[3])
end
redis.call('HDEL', KEYS[2], 'lease', 'leased_until')
return 1
