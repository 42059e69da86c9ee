-- Redis does not undo a script that fails, so one that changes a lane first
-- makes sure that no ACL can stop it half way.
for _, command in ipairs({
  { 'EXISTS', holds }, { 'LLEN', queue }, { 'LPOP', queue }, { 'LRANGE', queue, 0, 0 }, { 'LTRIM', queue, 0, 0 }, { 'RPUSH', queue, 0 },
  { 'HDEL', rows, 0 }, { 'HGET', rows, 0 }, { 'HINCRBY', state, 0, 0 }, { 'HSET', state, 0, 0 },
  { 'ZADD', front, 0, 0 }, { 'ZRANGE', front, 0, 0 }, { 'ZREM', front, 0 },
}) do
  if not redis.acl_check_cmd(unpack(command)) then
    return redis.error_reply('NOPERM this user may not run ' .. command[1] .. ' on ' .. command[2])
  end
end

