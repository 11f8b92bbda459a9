local P, request, call = KEYS[1], cmsgpack.unpack(ARGV[1]), redis.call

-- Only Redis's clock counts. Milliseconds, since Lua prints 14 digits.
local function now()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- `unpack` fails at 8,000 items.
local function call_with_all(command, key, items)
  local reply
  for first = 1, #items, 2000 do
    reply = call(command, key, unpack(items, first, math.min(first + 1999, #items)))
  end
  return reply
end

local function has_ended(status)
  return status == 'succeeded' or status == 'failed' or status == 'cancelled'
end
