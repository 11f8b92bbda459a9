#!lua flags=no-writes
-- What it takes to rebuild the state at a checkpoint.
-- Request: chains [{thread, checkpoint, a checkpoint whose state the caller has}].
-- Reply: for each, false or {base, checkpoints from the newest back}. The base is a snapshot at the oldest of them,
-- 1 for the caller's state, or 0 for an empty one.
local function chain(key, id, known)
  local found = { 0 }
  while id ~= '' do
    local record, snapshot = unpack(call('HMGET', key, id, 's:' .. id))
    id = record and string.match(record, '^%["([%x-]*)"')
    if not id then return false end
    found[#found + 1] = record
    if id == known and id ~= '' then
      found[1] = 1
      break
    elseif snapshot then
      found[1] = snapshot
      break
    end
  end
  return #found > 1 and found
end

local chains = {}
for index, wanted in ipairs(request.chains) do chains[index] = chain(P .. 'checkpoints:' .. wanted[1], wanted[2], wanted[3]) end
return chains
