-- Makes a convoy's claims. `claim` is the script of a single one, as a function of
-- its KEYS and ARGV. Each lane has seven keys, and its arguments follow their number.
--
-- Returns for each lane what `claim` does, or 0 if the lane was skipped. Redis serves
-- nobody else meanwhile, so once the claims' work adds up to maxWork it starts no
-- other, and the caller sends the rest again. TIME stands still during a script.
local maxWork, workOfALane = 1000, 10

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

local results, at, done = {}, 1, 0
for key = 0, #KEYS - 1, 7 do
  local count, result, work = tonumber(ARGV[at]), 0, nil
  -- A claim has nine arguments unless it has rows to bury or add.
  if count > 9 or not isIdle(KEYS[key + 1], KEYS[key + 2], KEYS[key + 3], ARGV[at + 1]) then
    if done >= maxWork then
      break
    end
    result, work = claim(slice(KEYS, key, 7), slice(ARGV, at, count))
    if result.err then
      return result
    end
    done = done + workOfALane + (work or 0)
  end
  results[#results + 1], at = result, at + 1 + count
end
return results
