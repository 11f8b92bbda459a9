#!lua flags=allow-oom
-- Passes a message to a run's coordinator. Request: run, message, and `cancels` if it is a cancel,
-- or `id` if it must arrive only once.
--include admission
if request.id and not call('SET', P .. 'reply:' .. request.id .. ':asked', 1, 'NX', 'EX', 300) then return end
if request.cancels then request_cancel(request.run, request.message) else post('inbox', request.run, request.message) end
send_posts()
