#!lua
-- Replaces a thread's metadata if it is still what the caller read, and lists the thread if it was not listed.
-- Request: thread, expected (false for none), metadata, at. Reply: 1 if it was replaced, else 0.
local key = P .. 'thread:' .. request.thread
local created, user, metadata = unpack(call('HMGET', key, 'created_at', 'user', 'metadata'))
if not created or metadata ~= request.expected then return 0 end
call('HSET', key, 'metadata', request.metadata, 'labelled_at', request.at)
call('ZADD', P .. 'threads', created, request.thread)
if user ~= '' then call('ZADD', P .. 'threads:user:' .. user, created, request.thread) end
return 1
