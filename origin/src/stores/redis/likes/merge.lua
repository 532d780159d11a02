-- Merges what MySQL already has. A subject without a head is left alone: its load will begin later, and find it.
-- Its count has changed all the same. KEYS: outbox state, resident set, changed set, groups. ARGV: groups.

local now, names = now_ms(), {}
for _, group in ipairs(read_groups(4, 1, 0)) do
  names[#names + 1] = ARGV[group.name]
  if call('EXISTS', KEYS[group.key]) == 1 then merge_group(group, KEYS[2], now) end
end
mark_changed(KEYS[3], KEYS[1], names, now)
-- Always write, so that WAIT also proves that a replica has seen a head go.
return call('HINCRBY', KEYS[1], 'merges', 1)
