-- Removes up to `most` of an inbox's ids, from those recorded by the cutoff,
-- and returns how many.
local ids, cutoff, most = KEYS[1], ARGV[1], tonumber(ARGV[2])

local count = math.min(redis.call('ZCOUNT', ids, '-inf', cutoff), most)
if count > 0 then
  redis.call('ZREMRANGEBYRANK', ids, '0', digits(count - 1))
end
return { count }
