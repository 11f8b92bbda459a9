#!lua flags=allow-oom
-- Removes dead processes and reports their tasks as lost. A killed one loses its subscription at once; a frozen or
-- cut-off one keeps it, and gets the whole lease. Request: lease (ms). Reply: the descriptions of the dead.
--include processes
local SILENCE_AFTER_KILL = 2000
local time, dead = now(), {}
local counts_from = feel_pulse(time)
local silent = call('ZRANGEBYSCORE', P .. 'processes', '-inf', time - SILENCE_AFTER_KILL, 'WITHSCORES')
for index = 1, #silent, 2 do
  local process, silence = silent[index], time - math.max(silent[index + 1], counts_from)
  if silence > request.lease or (silence > SILENCE_AFTER_KILL and not is_subscribed(process)) then
    dead[#dead + 1] = remove_process(process, 'lost')
  end
end
send_posts()
return dead
