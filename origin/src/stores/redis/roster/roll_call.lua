-- KEYS: the origins' reports. Returns {origin, age, report} for each.

local now, all, reports = now_ms(), redis.call('HGETALL', KEYS[1]), {}
for index = 1, #all, 2 do
  reports[#reports + 1] = { all[index], now - string.sub(all[index + 1], 1, 13), string.sub(all[index + 1], 14) }
end
return reports
