-- Makes heads load again, and fences the loads that are under way. Their members stay, since the outbox may hold
-- some that MySQL lacks. KEYS: heads.

local now, heads = now_ms(), read_heads(KEYS)
for _, head in pairs(heads) do
  if head.rev > 0 then head.forced = now end
  head.loaded, head.token, head.cursor, head.changed = false, '', '', not head.missing
end
write_heads(heads)
return 0
