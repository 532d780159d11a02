-- Removes tombstones that are still the given ones. KEYS: groups. ARGV: groups.

local groups, heads = read_groups(1, 1, 0)
for _, group in ipairs(groups) do
  local head, arg = heads[KEYS[group.key]], group.first
  for key = group.key + 1, group.key + group.runs do
    local size = tonumber(ARGV[arg])
    for i = arg + 1, arg + size do
      if call('HGET', KEYS[key], ARGV[i]) == ARGV[i + size] then
        call('HDEL', KEYS[key], ARGV[i])
        head.rev, head.changed = head.rev + 1, true
      end
    end
    arg = arg + 1 + 2 * size
  end
end
write_heads(heads)
return 0
