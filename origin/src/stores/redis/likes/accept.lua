-- Accepts a batch in one lane: appends to the outbox, merges the registers and adjusts the heads, all or nothing.
-- KEYS: outbox, outbox state, resident set, changed set, groups. ARGV: whether to force, the backlog's limit, groups, each with
-- its encoded changes. Returns for each group whether it is loaded, a ticket and what merge_group says; or {} if it
-- is not loaded and was left alone.

local groups, forced = read_groups(5, 3, 1), ARGV[1] == '1'
local bodies, names, size = {}, {}, 0
for _, group in ipairs(groups) do
  group.loaded = call('HEXISTS', KEYS[group.key], 'loaded')
  if group.loaded == 1 or forced then
    bodies[#bodies + 1], names[#names + 1], size = ARGV[group.name + 1], ARGV[group.name], size + group.size
  end
end

local accepted_ms, sequence
if size > 0 then
  if tonumber(call('HGET', KEYS[2], 'backlog') or 0) >= tonumber(ARGV[2]) then
    return redis.error_reply('OUTBOXFULL the outbox has reached likes.outbox_limit')
  end
  -- Also what changes nothing here: after a failover this node's opinion may be old, and MySQL must end right.
  accepted_ms, sequence = string.match(call('XADD', KEYS[1], '*', 'size', size, 'changes', table.concat(bodies)), '(%d+)-(%d+)')
  call('HINCRBY', KEYS[2], 'backlog', size)
  mark_changed(KEYS[4], KEYS[2], names, accepted_ms)
end

local replies = {}
for index, group in ipairs(groups) do
  replies[index] = {}
  if group.loaded == 1 or forced then
    replies[index] = merge_group(group, KEYS[3], accepted_ms)
    table.insert(replies[index], 1, accepted_ms * 1000 + math.min(sequence, 999))
    table.insert(replies[index], 1, group.loaded)
    if group.loaded == 0 then call('HSET', KEYS[group.key], 'forced', accepted_ms) end
  end
end
return replies
