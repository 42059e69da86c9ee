-- Rewrites in digits the positions that are stored with an exponent; see nameOf.
local function rename(hash, old, new)
  local value = redis.call('HGET', hash, old)
  if value then
    redis.call('HSET', hash, new, value)
    redis.call('HDEL', hash, old)
  end
end

for _, set in ipairs({ front, letters }) do
  for pos = math.ceil(positionAt(set, '0') / round) * round, positionAt(set, '-1'), round do
    local old, new = nameOf(pos), digits(pos)
    if old ~= new and redis.call('ZREM', set, old) == 1 then
      redis.call('ZADD', set, new, new)
      rename(rows, old, new)
      rename(causes, old, new)
    end
  end
end

local head = redis.call('HGET', state, 'head')
if head and head ~= digits(head) then
  redis.call('HSET', state, 'head', digits(head))
end
return {}
