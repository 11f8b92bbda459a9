#!lua
-- Request: run, field, record, most (fields that the run's hash may have). Reply: 'stored', 'missing' or 'full'.
local key = P .. 'run:' .. request.run
if call('EXISTS', key) == 0 then return 'missing' end
if call('HEXISTS', key, request.field) == 0 and call('HLEN', key) >= request.most then return 'full' end
call('HSET', key, request.field, request.record)
return 'stored'
