-- Raises head past every position in use, if it has been set back.
if lastMoved() > (tonumber(redis.call('HGET', state, 'head')) or 0) then
  redis.call('HSET', state, 'head', digits(lastMoved()))
end
return {}
