-- Merges what MySQL already has. A subject without a head is left alone: its load will begin later, and find it.
-- Its count has changed all the same. KEYS: outbox state, resident set, changed set, groups. ARGV: groups.

local now, names, groups = now_ms(), {}, read_groups(4, 1, 0)
for index, group in groups() do
  names[index] = ARGV[group.name]
  if stored_heads[group.head] then
    local head = read_head(group.head)
    merge_group(group, head, now)
    keep(head)
  end
end
finish(KEYS[2], now)
note_changed(KEYS[3], names)
call('HSETNX', KEYS[1], 'changed_since', now)
-- Always write, so that WAIT also proves that a replica has seen a head go.
return call('HINCRBY', KEYS[1], 'merges', 1)
