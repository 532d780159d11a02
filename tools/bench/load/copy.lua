#!lua flags=allow-cross-slot-keys
-- Copies heads and members to other ids, and lists each new head as resident.
-- ARGV: the start of the ids, what replaces it in each copy (with spaces between), and the keys.

local now_ms = redis.call('TIME')[1] * 1000
for index = 3, #ARGV do
  local key = ARGV[index]
  local lane, kind, rest = string.match(key, '^(.-}:)(%w+):posts:' .. ARGV[1] .. '(.*)$')
  -- Format 1 lists bare names.
  local list_start = string.find(lane, ':1:{', 1, true) and '' or 'head\n'
  for prefix in string.gmatch(ARGV[2], '%S+') do
    local name = 'posts:' .. prefix .. rest
    redis.call('COPY', key, lane .. kind .. ':' .. name)
    if kind == 'h' then redis.call('ZADD', lane .. 'resident', now_ms, list_start .. name) end
  end
end
return 0
