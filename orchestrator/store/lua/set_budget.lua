#!lua flags=allow-oom
-- Request: key, must_exist, limits (field -> number, or 'none'). Reply: 0 if the key had to exist and does not.
if request.must_exist and call('EXISTS', P .. request.key) == 0 then return 0 end
for field, limit in pairs(request.limits) do call('HSET', P .. request.key, field, limit) end
return 1
