-- Merges pages of MySQL's rows. KEYS: resident set, groups. ARGV: groups, each with its token, the cursor that the
-- page starts after, and the one that it ends at, which is empty for the last page.
-- Returns for each whether it was taken. It is not if the head was wiped or swept since the page was read, if a
-- failover lost an earlier page, or if another origin's load is ahead.

local now, taken = now_ms(), {}
for index, group in ipairs(read_groups(2, 1, 3)) do
  local head, token, from, to = KEYS[group.key], unpack(ARGV, group.name + 1, group.name + 3)
  local state = call('HMGET', head, 'loaded', 'token', 'cursor')
  taken[index] = 0
  if not state[1] and state[2] == token and (state[3] or '') == from then
    if group.size > 0 then merge_group(group, KEYS[1], now) end
    if to == '' then
      call('HSET', head, 'loaded', 1)
      if state[3] then call('HDEL', head, 'cursor') end
    else
      call('HSET', head, 'cursor', to)
    end
    taken[index] = 1
  end
end
return taken
