-- Removes the registers that are still the given ones. KEYS: outbox state, changed set, groups. ARGV: groups.

local groups, heads = read_groups(3, 1, 0)
for _, group in ipairs(groups) do
  local head, arg = heads[KEYS[group.key]], group.first
  local likes, in_head = head.likes, members_in(head)
  for key = group.key + 1, group.key + group.runs do
    local size = tonumber(ARGV[arg])
    for i = arg + 1, arg + size do
      local user, register = ARGV[i], ARGV[i + size]
      if (in_head[user] or call('HGET', KEYS[key], user)) == register then
        if in_head[user] then put_in_head(head, user, register, nil) else call('HDEL', KEYS[key], user) end
        in_head[user] = nil
        head.likes, head.rev, head.changed = head.likes - 1 + byte(register, -1) % 2, head.rev + 1, true
        if #register > 16 then count_reaction(head, register, -1) end
      end
    end
    arg = arg + 1 + 2 * size
  end
  if head.likes ~= likes then
    call('SADD', KEYS[2], ARGV[group.name])
    call('HSETNX', KEYS[1], 'changed_since', now_ms())
  end
end
write_heads(heads)
-- Always write, so that WAIT also covers what an earlier call has removed.
return call('HINCRBY', KEYS[1], 'merges', 1)
