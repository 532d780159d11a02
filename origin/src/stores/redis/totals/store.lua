-- Stores totals, unless one with a later ticket is there. KEYS: totals. ARGV: for each its value and its lifetime.

for index, key in ipairs(KEYS) do
  local value, stored = ARGV[2 * index - 1], redis.call('GET', key) or '0'
  if tonumber(string.sub(value, 1, 16)) >= tonumber(string.sub(stored, 1, 16)) then
    redis.call('SET', key, value, 'PX', ARGV[2 * index])
  else
    -- Write something all the same, so that WAIT covers the later total.
    redis.call('PEXPIRE', key, ARGV[2 * index])
  end
end
return 0
