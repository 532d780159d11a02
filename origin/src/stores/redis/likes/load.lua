-- Merges pages of MySQL's rows. KEYS: resident set, groups. ARGV: groups, each with its token, the cursor that the
-- page starts after, and the one that it ends at, which is empty for the last page.
-- Returns for each whether it was taken. It is not if the head was wiped or swept since the page was read, if a
-- failover lost an earlier page, or if another origin's load is ahead.

local now, taken, groups = now_ms(), {}, read_groups(2, 1, 3)
for index, group in groups() do
  local head, token, from, to = read_head(group.head), unpack(ARGV, group.name + 1, group.name + 3)
  taken[index] = 0
  if not head.loaded and head.token ~= '' and head.token == token and head.cursor == from then
    if group.size > 0 then merge_group(group, head, now) end
    head.loaded, head.cursor, taken[index] = to == '', to, 1
    keep(head)
  end
end
finish(KEYS[1], now)
return taken
