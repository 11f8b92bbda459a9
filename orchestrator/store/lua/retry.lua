#!lua flags=allow-oom
-- Puts a failed or cancelled run back in line, if its thread has not moved on.
-- Request: run, request_id. Reply: 'queued', 'missing', 'moved on', or the status that rules it out.
--include retrying
local verdict = requeue(request.run, request.request_id)
send_posts()
return verdict
