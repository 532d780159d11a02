-- Removes the registers that are still the given ones. KEYS: outbox state, changed set, groups. ARGV: groups.

local groups = read_groups(3, 1, 0)
for _, group in groups() do
  local head, arg = read_head(group.head), group.first_arg
  local rev, has_like = head.rev, false
  for key = group.first_key, group.first_key + group.runs - 1 do
    local size = tonumber(ARGV[arg])
    for i = arg + 1, arg + size do
      local user, register = ARGV[i], ARGV[i + size]
      local held = in_head(head, user)
      has_like = has_like or byte(register, -1) % 2 == 0
      if (held or call('HGET', KEYS[key], user)) == register then
        if held then put_in_head(head, user, register, nil) else call('HDEL', KEYS[key], user) end
        head.likes, head.rev = head.likes - 1 + byte(register, -1) % 2, head.rev + 1
        if #register > 16 then count_reaction(head, register, -1) end
      end
    end
    arg = arg + 1 + 2 * size
  end
  if head.rev ~= rev then keep(head) end
  -- Even if the slice has been swept, its total may still count the like.
  if has_like then
    note_changed(KEYS[2], { ARGV[group.name] })
    call('HSETNX', KEYS[1], 'changed_since', now_ms())
  end
end
write_heads()
-- Always write, so that WAIT also covers what an earlier call has removed.
return call('HINCRBY', KEYS[1], 'merges', 1)
