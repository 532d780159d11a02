-- Notes that a lane is in use, and in which history of writes. Redis begins a new one at every restart and failover,
-- and either may have lost writes. KEYS: outbox, its state. ARGV: the history in which the lane has been mended, if any.
-- Returns nil; or if the last note is not of this history, {this one, the note's age in milliseconds or nil}.

local now, state = now_ms(), redis.call('HMGET', KEYS[2], 'history', 'alive_at')
local age = now - (state[2] or 0)
if age >= 0 and age < 250 then return nil end

local history = string.match(redis.call('INFO', 'replication'), 'master_replid:(%w+)')
if state[1] ~= history and ARGV[1] ~= history then return { history, state[1] and math.max(age, 0) } end
redis.call('HSET', KEYS[2], 'history', history, 'alive_at', now)
return nil
