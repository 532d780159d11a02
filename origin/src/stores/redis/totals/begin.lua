-- Begins to recompute some totals. A total is stored after a 16-digit ticket, drawn before its lanes were read, so
-- the one with the highest ticket has seen every change that the others have.
-- KEYS: totals. ARGV: whether to skip those that are not cached, and for how long to fence them.
-- Returns for each a ticket and the stored total, which is empty if there is none.

local time = redis.call('TIME')
local replies = {}
for index, key in ipairs(KEYS) do
  local stored = redis.call('GET', key) or '0'
  local ticket = string.format('%016.0f', math.max(time[1] * 1000000 + time[2], tonumber(string.sub(stored, 1, 16)) + 1))
  local total = string.sub(stored, 17)
  -- A ticket alone keeps out a first computation that began before this change.
  if total == '' and ARGV[1] == '1' then redis.call('SET', key, ticket, 'PX', ARGV[2]) end
  replies[index] = ticket .. total
end
return replies
