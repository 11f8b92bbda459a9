#!lua
-- Gives a thread id to whoever asks first. A replay finds its own record.
-- Request: thread, user, created, metadata. Reply: 1 if the record is this request's, else 0.
local key = P .. 'thread:' .. request.thread
local created, user = unpack(call('HMGET', key, 'created_at', 'user'))
if created then return (created == request.created and user == request.user) and 1 or 0 end
call('HSET', key, 'created_at', request.created, 'user', request.user, 'metadata', request.metadata)
call('ZADD', P .. 'threads', request.created, request.thread)
if request.user ~= '' then call('ZADD', P .. 'threads:user:' .. request.user, request.created, request.thread) end
return 1
