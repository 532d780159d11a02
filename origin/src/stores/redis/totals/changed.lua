-- Notes that some subjects' slices have changed in this lane, so that their counts get published.
local function mark_changed(changed, state, names, now)
  if #names == 0 then return end
  redis.call('SADD', changed, unpack(names))
  redis.call('HSETNX', state, 'changed_since', now)
end

