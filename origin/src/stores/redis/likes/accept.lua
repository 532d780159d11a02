-- Accepts a batch in one lane: appends to the outbox, merges the registers and adjusts the heads, all or nothing.
-- KEYS: outbox, outbox state, resident set, changed set, the outbox's users, groups. ARGV: a new token, how long a head
-- without members lives, whether to force, the backlog's limit, and groups. Each has its encoded changes, and the token
-- under which MySQL was found to have nothing of its slice, if it was.
-- Returns a ticket, and for each group a fence if it was left alone. Otherwise it gets {whether it is loaded, its likes
-- or its head if that has reactions, what merge_group says}, or in the usual case only its likes.

local forced, groups, replies = ARGV[3] == '1', read_groups(6, 5, 2), {}

-- The Ledger had nothing of the slice, and its fence still stands.
local function is_empty(group, head)
  return head.token ~= '' and head.token == ARGV[group.name + 2]
end

-- The first changes of such slices are kept apart in the outbox, since the relay need not look for their rows.
local bodies, firsts, names, size = {}, {}, {}, 0
for index, group in groups() do
  local head = not (forced or is_loaded(group.head)) and read_head(group.head)
  replies[index] = head and not is_empty(group, head) and open(group.head, ARGV[1], ARGV[2])
  if not replies[index] then
    local list = head and head.rev == 0 and firsts or bodies
    list[#list + 1], names[#names + 1], size = ARGV[group.name + 1], ARGV[group.name], size + group.size
  end
end

local id, accepted_ms, ticket = nil, nil, 0
if size > 0 then
  local backlog, changed_since = unpack(call('HMGET', KEYS[2], 'backlog', 'changed_since'))
  if tonumber(backlog or 0) >= tonumber(ARGV[4]) then
    return redis.error_reply('OUTBOXFULL the outbox has reached likes.outbox_limit')
  end
  -- Also what changes nothing here: after a failover this node's opinion may be old, and MySQL must end right.
  id = call('XADD', KEYS[1], '*', 'size', size, 'changes', table.concat(bodies), 'firsts', table.concat(firsts))
  local ms, sequence = string.match(id, '(%d+)-(%d+)')
  accepted_ms, ticket = tonumber(ms), ms * 1000 + math.min(sequence, 999)
  call('HSET', KEYS[2], 'backlog', (backlog or 0) + size, 'changed_since', changed_since or ms)
  note_changed(KEYS[4], names)
end

local known = {}
for index, group in groups() do
  if not replies[index] then
    local head = read_head(group.head)
    head.loaded = head.loaded or is_empty(group, head)
    local met = merge_group(group, head, accepted_ms, known)
    if not head.loaded then head.forced = accepted_ms end
    keep(head)
    local plain = head.reactions == ''
    replies[index] = head.loaded and plain and not met and head.likes
      or { head.loaded and 1 or 0, plain and head.likes or stored_heads[group.head], met or NONE }
  end
end
finish(KEYS[3], accepted_ms)
-- The relay looks for the rows of these users alone. It is only a hint, so its failure must not be the batch's.
if #known > 0 then redis.pcall('XADD', KEYS[5], id, 'users', table.concat(known, '\n')) end
return { ticket, replies }
