-- Returns the numbers of pending rows, letters and dead letters, and the first
-- pending record without its payload.
local pos = redis.call('ZRANGE', front, '0', '0')[1]
local first = pos and redis.call('HGET', rows, pos) or redis.call('LINDEX', queue, '0')
return {
  redis.call('ZCARD', front) + redis.call('LLEN', queue),
  redis.call('ZCARD', letters),
  redis.call('HGET', state, 'dead'),
  first and string.sub(first, 1, #first - sizeOf(first)),
}
