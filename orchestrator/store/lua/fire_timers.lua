#!lua flags=allow-oom
-- Turns due timers into messages. Reply: milliseconds until the next, or -1.
--include post
local time = now()
local due = call('ZRANGEBYSCORE', P .. 'timers', '-inf', time, 'LIMIT', 0, 2000)
for _, timer in ipairs(due) do
  local name, run = string.match(timer, '(%S+) (%S+)')
  post('inbox', run, '["wake","' .. run .. '","' .. name .. '"]')
end
call_with_all('ZREM', P .. 'timers', due)
send_posts()
local following = call('ZRANGE', P .. 'timers', 0, 0, 'WITHSCORES')[2]
return following and math.max(0, following - time) or -1
