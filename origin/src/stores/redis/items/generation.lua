-- Items and leases start with the 16 characters of their namespace's generation. A flush changes it.
local function generation_of(key)
  return redis.call('GET', key) or '0000000000000000'
end
