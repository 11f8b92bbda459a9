#!lua flags=no-writes
-- Request: batch, and `causes`: how many of the commonest to describe.
-- Reply: {its hash, the time, active runs, rows submitted, [{count, its first entries in batch-failed}]}.
local batch, EXAMPLES, causes = request.batch, 5, {}
local commonest = call('ZRANGE', P .. 'batch-causes:' .. batch, '+inf', 0, 'BYSCORE', 'REV', 'LIMIT', 0, request.causes, 'WITHSCORES')
for index = 1, #commonest, 2 do
  local from, to = '[' .. commonest[index] .. ' ', '(' .. commonest[index] .. '!'
  local entries = call('ZRANGE', P .. 'batch-failed:' .. batch, from, to, 'BYLEX', 'LIMIT', 0, EXAMPLES)
  causes[#causes + 1] = { tonumber(commonest[index + 1]), entries }
end
return {
  call('HGETALL', P .. 'batch:' .. batch), now(), call('SCARD', P .. 'admitted:batch:' .. batch),
  call('ZCARD', P .. 'batch-rows:' .. batch), causes,
}
