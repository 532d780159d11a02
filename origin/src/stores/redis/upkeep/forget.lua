-- Removes tombstones that are still the given ones. KEYS: groups. ARGV: groups.

for _, group in ipairs(read_groups(1, 1, 0)) do
  local arg = group.first
  for key = group.key + 1, group.key + group.runs do
    local size = tonumber(ARGV[arg])
    for i = arg + 1, arg + size do
      if call('HGET', KEYS[key], ARGV[i]) == ARGV[i + size] then
        call('HDEL', KEYS[key], ARGV[i])
        call('HINCRBY', KEYS[group.key], 'rev', 1)
      end
    end
    arg = arg + 1 + 2 * size
  end
end
return 0
