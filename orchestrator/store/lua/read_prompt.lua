#!lua flags=no-writes
-- Request: thread, id. Reply: the prompt's messages from the last back, or false.
local key, id, messages = P .. 'checkpoints:' .. request.thread, request.id, {}
while id ~= '' do
  local message_id
  id, message_id = string.match(call('HGET', key, 'p:' .. id) or '', '^(%x*) (%x+)$')
  local message = id and call('HGET', key, 'm:' .. message_id)
  if not message then return false end
  messages[#messages + 1] = message
end
return messages
