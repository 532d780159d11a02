-- Merges what MySQL already has. A subject without a head is left alone: its load will begin later, and find it.
-- KEYS: outbox state, resident set, groups. ARGV: groups.

local now = now_ms()
for _, group in ipairs(read_groups(3, 1, 0)) do
  if call('EXISTS', KEYS[group.key]) == 1 then merge_group(group, KEYS[2], now) end
end
-- Always write, so that WAIT also proves that a replica has seen a head go.
return call('HINCRBY', KEYS[1], 'merges', 1)
