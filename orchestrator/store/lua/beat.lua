#!lua flags=allow-oom
-- Request: process. Reply: 'alive', 'unsubscribed', or 'dead' if its work has gone to others.
--include processes
local time = now()
feel_pulse(time)
if not call('ZSCORE', P .. 'processes', request.process) then return 'dead' end
call('ZADD', P .. 'processes', time, request.process)
return is_subscribed(request.process) and 'alive' or 'unsubscribed'
