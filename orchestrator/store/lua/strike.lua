#!lua flags=allow-oom
-- Marks a run as being decided, or clears the mark. Another coordinator's mark means that it died there.
-- Request: run, and `by` to mark it. Reply: how many coordinators died while deciding it.
if not request.by then return call('HDEL', P .. 'strikes', request.run) and 0 end
local deaths, marked_by = string.match(call('HGET', P .. 'strikes', request.run) or '', '(%d+) (%S+)')
deaths = deaths and deaths + (marked_by == request.by and 0 or 1) or 0
call('HSET', P .. 'strikes', request.run, deaths .. ' ' .. request.by)
return deaths
