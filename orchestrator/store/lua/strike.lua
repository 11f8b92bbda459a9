#!lua flags=allow-oom
-- Marks a run as being decided, or clears the mark. A mark that stays was left by a coordinator that died there.
-- Request: run, clear. Reply: how many coordinators died while deciding it.
if request.clear then return call('HDEL', P .. 'strikes', request.run) and 0 end
return call('HINCRBY', P .. 'strikes', request.run, 1) - 1
