#!lua
-- Unlike a run's own writes, this one is refused when Redis is full. Request: key, value, ms.
call('SET', P .. 'cache:' .. request.key, request.value, 'PX', request.ms)
