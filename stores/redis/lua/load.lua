-- Returns the open batch. lane.lua describes the fields.
return redis.call('HMGET', state, 'token', 'writer', 'loose', 'head', 'run')
