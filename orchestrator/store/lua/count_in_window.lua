#!lua flags=allow-oom
-- Request: window, id, limit, ms. Reply: 0 if the id is counted, else the milliseconds until there is room.
local key, time = P .. 'window:' .. request.window, now()
call('ZREMRANGEBYSCORE', key, '-inf', time - request.ms)
if call('ZSCORE', key, request.id) then return 0 end
if call('ZCARD', key) >= request.limit then
  return math.max(1, (call('ZRANGE', key, 0, 0, 'WITHSCORES')[2] or time) + request.ms - time)
end
call('ZADD', key, time, request.id)
call('PEXPIRE', key, request.ms)
return 0
