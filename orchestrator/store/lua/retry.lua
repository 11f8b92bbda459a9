#!lua flags=allow-oom
-- Puts a failed or cancelled run back in line, if its thread has not moved on.
-- Request: run, request_id. Reply: 'queued', 'missing', 'moved on', or the status that rules it out.
--include admission
local run, key = request.run, P .. 'run:' .. request.run
local status, thread, lane, head, retried = unpack(call('HMGET', key, 'status', 'thread', 'lane', 'head', 'retried'))
if not status then return 'missing' end
if retried == request.request_id then return 'queued' end
if status ~= 'failed' and status ~= 'cancelled' then return status == 'queued' and 'already queued' or status end
local has_begun = head and head ~= ''
if has_begun and (call('HGET', P .. 'thread:' .. thread, 'last') ~= run or call('EXISTS', P .. 'turns:' .. thread) == 1) then
  return 'moved on'
end
call('HDEL', key, 'cancelling')
call('HSET', key, 'retried', request.request_id)
set_status(run, 'queued')
if call('RPUSH', P .. 'turns:' .. thread, run) == 1 then admit(run, lane) end
send_posts()
return 'queued'
