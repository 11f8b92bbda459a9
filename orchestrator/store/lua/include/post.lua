-- Messages for coordinators. They gather until `send_posts`, so that many share one stream entry.
local posts = {}
local MESSAGES_PER_ENTRY = { starts = 4, inbox = 64 }

-- `address` is anything that ends with a run's id, whose last character is its partition.
local function post(kind, address, message)
  local stream = kind .. ':' .. string.sub(address, -1)
  local messages = posts[stream] or { kind = kind }
  posts[stream], messages[#messages + 1] = messages, message
end

local function send_posts()
  for stream, messages in pairs(posts) do
    local size = MESSAGES_PER_ENTRY[messages.kind]
    for first = 1, #messages, size do
      local body = table.concat(messages, ',', first, math.min(first + size - 1, #messages))
      call('XADD', P .. stream, '*', 'm', '[' .. body .. ']')
    end
  end
end

local function post_outcome(ticket, kind)
  post('inbox', ticket, '["outcome","' .. ticket .. '","' .. kind .. '"]')
end
