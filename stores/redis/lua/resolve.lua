-- Redrives or discards the letters whose positions follow the arguments below,
-- and returns how many there were. If the driver sends a call twice, the second
-- has the same id and only returns the result of the first.
local id, discard = ARGV[1], ARGV[2] == '1'

local last = redis.call('HMGET', state, 'resolution', 'resolved')
if last[1] == id then
  return { last[2] }
end

local found = 0
for i = 3, #ARGV do
  local pos = ARGV[i]
  local entry = redis.call('HGET', causes, pos)
  if entry then
    found = found + 1
    redis.call('HDEL', causes, pos)
    redis.call('ZREM', letters, pos)
    redis.call('ZREM', holds, holdName(groupOf(entry), pos))
    if isDead(string.sub(entry, 9)) then
      redis.call('HINCRBY', state, 'dead', -1)
    end
    if discard then
      redis.call('HDEL', rows, pos)
    else
      redis.call('ZADD', front, pos, pos)
    end
  end
end
redis.call('HSET', state, 'resolution', id, 'resolved', found)
return { found }
