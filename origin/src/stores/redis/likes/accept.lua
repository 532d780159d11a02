-- Accepts a batch in one lane: appends to the outbox, merges the registers and adjusts the heads, all or nothing.
-- KEYS: outbox, outbox state, resident set, changed set, groups. ARGV: a new token, how long a head without members
-- lives, whether to force, the backlog's limit, and groups. Each has its encoded changes, and the token under which
-- MySQL was found to have nothing of its slice, if it was.
-- Returns for each group whether it is loaded, a ticket, its likes (or its head, if that has reactions) and what
-- merge_group says; or a fence, if it was left alone.

local forced, groups, heads = ARGV[3] == '1', read_groups(5, 5, 2)
local bodies, names, size = {}, {}, 0
for _, group in ipairs(groups) do
  local head = heads[KEYS[group.key]]
  if head.token ~= '' and head.token == ARGV[group.name + 2] then head.loaded = true end
  if head.loaded or forced then
    group.taken = true
    bodies[#bodies + 1], names[#names + 1], size = ARGV[group.name + 1], ARGV[group.name], size + group.size
  end
end

local accepted_ms, ticket
if size > 0 then
  local backlog, changed_since = unpack(call('HMGET', KEYS[2], 'backlog', 'changed_since'))
  if tonumber(backlog or 0) >= tonumber(ARGV[4]) then
    return redis.error_reply('OUTBOXFULL the outbox has reached likes.outbox_limit')
  end
  -- Also what changes nothing here: after a failover this node's opinion may be old, and MySQL must end right.
  local ms, sequence = string.match(call('XADD', KEYS[1], '*', 'size', size, 'changes', table.concat(bodies)), '(%d+)-(%d+)')
  accepted_ms, ticket = ms, ms * 1000 + math.min(sequence, 999)
  call('HSET', KEYS[2], 'backlog', (backlog or 0) + size, 'changed_since', changed_since or ms)
  call('SADD', KEYS[4], unpack(names))
end

local replies = {}
for index, group in ipairs(groups) do
  local head = heads[KEYS[group.key]]
  if group.taken then
    local reply = { head.loaded and 1 or 0, ticket, 0 }
    merge_group(group, head, reply)
    if not head.loaded then head.forced = tonumber(accepted_ms) end
    replies[index], reply[3] = reply, head.reactions == '' and head.likes or encode(head)
  else
    replies[index] = open(head, ARGV[1], ARGV[2])
  end
end
finish(heads, KEYS[3], accepted_ms)
return replies
