#!lua flags=allow-cross-slot-keys
-- Copies heads and members to other ids, and lists each new head as resident.
-- ARGV: the start of the ids, what replaces it in each copy (with spaces between), and the keys.

for index = 3, #ARGV do
  local key = ARGV[index]
  local lane, kind, rest = string.match(key, '^(.-}:)(%w+):posts:' .. ARGV[1] .. '(.*)$')
  local used_ms = kind == 'h' and redis.call('ZSCORE', lane .. 'resident', 'posts:' .. ARGV[1] .. rest)
  for prefix in string.gmatch(ARGV[2], '%S+') do
    local name = 'posts:' .. prefix .. rest
    redis.call('COPY', key, lane .. kind .. ':' .. name)
    if used_ms then redis.call('ZADD', lane .. 'resident', used_ms, name) end
  end
end
return 0
