-- Returns the time, and whether an inbox has an id.
local ids, id = KEYS[1], ARGV[1]
return { now, redis.call('ZSCORE', ids, id) and 1 or 0 }
