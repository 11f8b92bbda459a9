#!lua flags=allow-oom
-- Frees the places of calls whose attempt is gone, and charges them at their estimate.
-- An attempt that was only cancelled settles by itself, so a grant is closed when it is found lost twice.
--include spend
local CHECK_EVERY = 1500
local time = now()
for _, id in ipairs(call('ZRANGEBYSCORE', P .. 'grant-checks', '-inf', time, 'LIMIT', 0, 4000)) do
  local grant = cmsgpack.unpack(call('HGET', P .. 'grants', id))
  if grant.lost then
    close_grant(id, grant, bill_at_estimate(grant))
  else
    if call('HGET', P .. 'tasks', grant.ticket) ~= grant.worker then
      grant.lost = true
      call('HSET', P .. 'grants', id, cmsgpack.pack(grant))
    end
    call('ZADD', P .. 'grant-checks', time + CHECK_EVERY, id)
  end
end
send_posts()
