return redis.call('HMGET', state, 'token', 'writer', 'loose', 'head', 'run')
