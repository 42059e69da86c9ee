-- Returns the open batch, and then lastMoved. lane.lua describes the fields.
local open = redis.call('HMGET', state, 'token', 'writer', 'loose', 'head', 'run')
return { open[1], open[2], open[3], tonumber(open[4]) or 0, tonumber(open[5]) or 0, lastMoved() }
