-- A pool's queue is one list for each user and priority. Lanes take turns, each advancing by its stride, so a
-- higher priority is served 16 times as often and a lower one is never starved.
local DEFAULT_LANE = 'normal:'
local STRIDES = { h = 1, n = 16, l = 256 }

local function stride(lane) return STRIDES[string.sub(lane, 1, 1)] end

local function queue_key(pool, lane)
  return P .. 'celery:' .. pool .. (lane == DEFAULT_LANE and '' or '\6\22' .. lane)
end

local function ticket_of(message) return string.match(message, '^{"headers":{"id":"([%x:-]+)"') end

-- An assignment is a JSON array; once it is taken, a worker's id stands in its place.
local function is_queued(record) return record and string.byte(record) == 91 end

local function ring(pool)
  if call('EXISTS', P .. 'bell:' .. pool) == 0 then call('LPUSH', P .. 'bell:' .. pool, 1) end
end

-- A lane is listed only while it has messages, so a listed one that is empty was purged.
local function note_purge() call('HINCRBY', P .. 'cluster', 'purges', 1) end

local function enqueue(pool, lane, messages)
  if #messages == 0 then return end
  local length = call_with_all('LPUSH', queue_key(pool, lane), messages)
  local clock = call('HGET', P .. 'lane-clocks', pool)
  if not clock then call('HSET', P .. 'lane-clocks', pool, 0) end
  local was_listed = call('ZADD', P .. 'lanes:' .. pool, 'NX', (clock or 0) + stride(lane), lane) == 0
  if was_listed and length == #messages then note_purge() end
  ring(pool)
end
