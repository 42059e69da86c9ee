-- Makes a convoy's claims. `claim` is the script of a single one, as a function of
-- its KEYS and ARGV. Each lane has seven keys, and its arguments follow their number.
--
-- Returns for each lane what `claim` does, or 0 if the lane was skipped. Redis serves
-- nobody else meanwhile, so once maxMicros have passed it starts no other claim. The
-- caller sends the rest again.
local maxMicros = 2000

local function micros()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- unpack fails on a long list.
local function slice(list, before, count)
  local part = {}
  for i = 1, count do
    part[i] = list[before + i]
  end
  return part
end

local function isIdle(queue, state, front, prev)
  if redis.call('EXISTS', queue, front) > 0 then
    return false
  end
  local open = redis.call('HMGET', state, 'token', 'run')
  return (open[1] or '') == prev and (open[2] or '0') == '0'
end

local results, at, start = {}, 1, nil
for key = 0, #KEYS - 1, 7 do
  local count, result = tonumber(ARGV[at]), 0
  -- A claim has nine arguments unless it has rows to bury or add.
  if count > 9 or not isIdle(KEYS[key + 1], KEYS[key + 2], KEYS[key + 3], ARGV[at + 1]) then
    local now = micros()
    start = start or now
    if now - start > maxMicros then
      break
    end
    result = claim(slice(KEYS, key, 7), slice(ARGV, at, count))
    if result.err then
      return result
    end
  end
  results[#results + 1], at = result, at + 1 + count
end
return results
