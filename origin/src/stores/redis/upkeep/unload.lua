-- Makes heads load again, and fences the loads that are under way. Their members stay, since the outbox may hold
-- some that MySQL lacks. KEYS: heads.

local now = now_ms()
fetch_heads(1, #KEYS)
for _, key in ipairs(KEYS) do
  if stored_heads[key] then
    local head = read_head(key)
    if head.rev > 0 then head.forced = now end
    head.loaded, head.token, head.cursor = false, '', ''
    keep(head)
  end
end
write_heads()
return 0
