#!lua flags=allow-oom
-- Request: name, day, id, value. The first value for an id stands.
call('HSETNX', P .. 'records:' .. request.name .. ':' .. request.day, request.id, request.value)
call('SADD', P .. 'record-days:' .. request.name, request.day)
