#!lua flags=allow-oom
-- Passes a message to a run's coordinator. Request: run, message, and `cancels` if it is a cancel.
--include admission
if request.cancels then request_cancel(request.run, request.message) else post('inbox', request.run, request.message) end
send_posts()
