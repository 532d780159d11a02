-- A Bloom filter over one lane's share of a namespace's ids. Its state is a hash:
--   bits, capacity  its size
--   added           roughly how many ids it holds
--   token, pages    who is building it, and how far they are
--   ready           when it was finished; until then it excludes nothing

local function filter_fields(bits, first, second, operation, value)
  local fields = {}
  for probe = 0, 6 do
    for _, field in ipairs({ operation, 'u1', (first + probe * second) % bits, value }) do fields[#fields + 1] = field end
  end
  return unpack(fields)
end

local function has_zero(bits)
  return math.min(unpack(bits)) == 0
end

local function filter_excludes(state_key, bits_key, first, second)
  local state = redis.call('HMGET', state_key, 'ready', 'bits')
  return state[1] and redis.call('EXISTS', bits_key) == 1
    and has_zero(redis.call('BITFIELD_RO', bits_key, filter_fields(state[2], first, second, 'GET')))
end

-- Also while it is being built: the builder's scan may be past this id already.
local function filter_add(state_key, bits_key, first, second)
  local bits = redis.call('HGET', state_key, 'bits')
  if bits and redis.call('EXISTS', bits_key) == 1
    and has_zero(redis.call('BITFIELD', bits_key, filter_fields(bits, first, second, 'SET', 1))) then
    redis.call('HINCRBY', state_key, 'added', 1)
  end
end
