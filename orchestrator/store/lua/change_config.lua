#!lua flags=allow-oom
-- Request: after (the length of the history that the change builds on), change, and id and version if it adds one.
-- Reply: 1, or 0 if someone else's change came first.
local history = P .. 'config-history'
if call('LLEN', history) ~= request.after then return call('LINDEX', history, request.after) == request.change and 1 or 0 end
if request.id then call('HSET', P .. 'configs', request.id, request.version) end
call('RPUSH', history, request.change)
return 1
