#!lua flags=allow-oom
-- Moves a coordinator towards an even share of the partitions. Request: process, partitions.
-- Reply: {its partitions as one string, 1 if it took any from a coordinator that died}.
local me, live = request.process, {}
local infos = call('HGETALL', P .. 'process-info')
for index = 1, #infos, 2 do
  if string.find(infos[index + 1], '^{"role":"coordinator"') then live[#live + 1] = infos[index] end
end
table.sort(live)

local total, share, is_live = #request.partitions, 0, {}
for rank, process in ipairs(live) do
  is_live[process] = true
  if process == me then share = math.floor(total / #live) + (rank <= total % #live and 1 or 0) end
end

local mine, free, inherited = {}, {}, 0
for partition in string.gmatch(request.partitions, '.') do
  local owner = call('HGET', P .. 'owners', partition)
  if owner == me and #mine < share then
    mine[#mine + 1] = partition
  elseif owner == me and is_live[me] then
    call('HDEL', P .. 'owners', partition)
  elseif not is_live[owner] then
    free[#free + 1] = { partition, owner }
  end
end
for _, vacancy in ipairs(free) do
  if #mine >= share then break end
  call('HSET', P .. 'owners', vacancy[1], me)
  mine[#mine + 1] = vacancy[1]
  if vacancy[2] then inherited = 1 end
end
table.sort(mine)
return { table.concat(mine), inherited }
