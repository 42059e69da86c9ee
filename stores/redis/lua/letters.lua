-- Returns whether it stopped early to let other clients in, and then a position,
-- a cause and a record for each letter. Of each payload, a brief call gets only the
-- first keyBytes.
local after, limit, brief, keyBytes = ARGV[1], ARGV[2], ARGV[3] == '1', tonumber(ARGV[4])

local result, bytes = { 0 }, 0
for _, pos in ipairs(redis.call('ZRANGE', letters, '(' .. after, '+inf', 'BYSCORE', 'LIMIT', '0', limit)) do
  if bytes > 4 * 1024 * 1024 then
    result[1] = 1
    break
  end
  local record = redis.call('HGET', rows, pos)
  bytes = bytes + #record
  result[#result + 1] = tonumber(pos)
  result[#result + 1] = string.sub(redis.call('HGET', causes, pos), 9)
  result[#result + 1] = brief and string.sub(record, 1, #record - sizeOf(record) + keyBytes) or record
end
return result
