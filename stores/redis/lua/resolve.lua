-- Redrives or discards the letters whose positions follow the arguments below,
-- and returns how many there were. If the driver sends a call twice, the second
-- has the same id and only returns the result of the first.
local id, discard = ARGV[1], ARGV[2] == '1'

-- The latest calls, newest first, each as "id=result;". This is room for 64.
local latest, latestBytes = redis.call('HGET', state, 'resolutions') or '', 2048
local before = string.match(latest, id .. '=(%d+);')
if before then
  return { before }
end

local found = 0
for i = 3, #ARGV do
  local pos = tonumber(ARGV[i])
  local name = nameOf(pos)
  local entry = redis.call('HGET', causes, name)
  if entry then
    found = found + 1
    redis.call('HDEL', causes, name)
    redis.call('ZREM', letters, name)
    redis.call('ZREM', holds, holdName(groupOf(entry), pos))
    if isDead(string.sub(entry, 9)) then
      redis.call('HINCRBY', state, 'dead', '-1')
    end
    if discard then
      redis.call('HDEL', rows, name)
    else
      redis.call('ZADD', front, name, name)
    end
  end
end
redis.call('HSET', state, 'resolutions', string.sub(id .. '=' .. digits(found) .. ';' .. latest, 1, latestBytes))
return { found }
