-- The server's time in microseconds, which fit a Lua number until the year 2255.
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

