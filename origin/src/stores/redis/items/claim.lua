-- Reads items, and for each that is missing or near its end tries to take the lease on loading it. Since both happen
-- in one step, whoever wins a lease knows that the load is still needed.
-- KEYS: generation, filter state, filter bits, then an item and its lease for each.
-- ARGV: a token, the lease's length or 0 for none, the least life that a value must have left, the life below which it is due to be
-- loaded again, then two hashes for each if the filter applies.
-- Returns for each {a verdict, the value, its life}: 0 for "use it"; 1 for "load it", and use the value if there is
-- one; 2 for "another is loading it"; 3 for "the filter has never seen it".

local generation, least_ms, due_ms = generation_of(KEYS[1]), tonumber(ARGV[3]), tonumber(ARGV[4])

local function take_lease(lease)
  if ARGV[2] == '0' then return false end
  -- A lease from before a flush can no longer fill, so nobody need wait for it.
  local is_held = string.sub(redis.call('GET', lease) or '', 1, 16) == generation
  if not is_held then redis.call('SET', lease, generation .. ARGV[1], 'PX', ARGV[2]) end
  return not is_held
end

local replies = {}
for index = 1, (#KEYS - 3) / 2 do
  local item, lease = KEYS[2 + 2 * index], KEYS[3 + 2 * index]
  local first_hash, second_hash = ARGV[3 + 2 * index], ARGV[4 + 2 * index]
  local value = redis.call('GET', item)
  local left_ms = value and string.sub(value, 1, 16) == generation and redis.call('PTTL', item) or 0
  if left_ms > least_ms then
    replies[index] = { left_ms < due_ms and take_lease(lease) and 1 or 0, string.sub(value, 17), left_ms }
  elseif first_hash and filter_excludes(KEYS[2], KEYS[3], first_hash, second_hash) then
    replies[index] = { 3, '', 0 }
  else
    replies[index] = { take_lease(lease) and 1 or 2, '', 0 }
  end
end
return replies
