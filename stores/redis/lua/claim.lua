-- Takes the steps of ferry.Claim. The arguments below are followed by a position
-- and a cause for each burial, and then by the records to add.
--
-- Returns nothing on a conflict. Otherwise returns, in order:
--   the number of rows that were held
--   head (see lane.lua)
--   the number of the batch's rows that are in the list
--   the number that are in `front`, and then their positions
--   the batch's records, unless the caller is to fetch them
--
-- A second value, which only convoy.lua sees, is the work done: one for each row
-- that was handled by itself, and one for each KiB that was read.
local prev, token, writer, landed, holdCause = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1', ARGV[5]
local maxRows, maxBytes, smallPayload, burials = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9])

-- No row is held once those that were add up to stepBytes. The search for them goes
-- on past a full batch, until the rows outside it add up to searchBytes. The next
-- claim finds the rest.
local stepBytes, searchBytes = 8 * 1024 * 1024, 16 * 1024 * 1024

-- Copying records through Lua costs several times what the rest does. A batch of
-- manyRows or more is left for the caller to fetch, if it is sure to fit. Unless
-- `large` is set, no record in the list has a payload over smallPayload.
local manyRows = 100

local open = redis.call('HMGET', state, 'token', 'head', 'loose', 'run', 'large')
if (open[1] or '') ~= prev then
  return {}
end
local head, large, work = tonumber(open[2]) or 0, open[5], #ARGV - 9

-- Moves the list's records up to a position into `front`.
local function moveToFront(last)
  while head < last do
    local record = redis.call('LPOP', queue)
    if not record then
      return
    end
    head, work = head + 1, work + 1 + #record / 1024
    local name = digits(head)
    redis.call('HSET', rows, name, record)
    redis.call('ZADD', front, name, name)
  end
end

local function setAside(pos, cause, group)
  moveToFront(pos)
  local name = nameOf(pos)
  if redis.call('ZREM', front, name) == 0 then
    return
  end
  group = group or groupOf(redis.call('HGET', rows, name))
  redis.call('ZADD', letters, name, name)
  redis.call('HSET', causes, name, group .. cause)
  if isHolding(cause) then
    redis.call('ZADD', holds, '0', holdName(group, pos))
  end
  if isDead(cause) then
    redis.call('HINCRBY', state, 'dead', '1')
  end
end

if landed then
  for pos in string.gmatch(open[3] or '', '%d+') do
    local name = nameOf(tonumber(pos))
    redis.call('ZREM', front, name)
    redis.call('HDEL', rows, name)
    work = work + 1
  end
  local inList = tonumber(open[4]) or 0
  if inList > 0 then
    redis.call('LTRIM', queue, digits(inList), '-1')
    head = head + inList
    -- Whatever fails below, a repeat of this claim must not trim again.
    redis.call('HSET', state, 'head', digits(head), 'run', '0')
  end
end
for i = 10, 9 + 2 * burials, 2 do
  setAside(tonumber(ARGV[i]), ARGV[i + 1])
end
for i = 10 + 2 * burials, #ARGV do
  redis.call('RPUSH', queue, ARGV[i])
  if sizeOf(ARGV[i]) > smallPayload then
    large = redis.call('HSET', state, 'large', '1')
  end
end

local function saveBatch(inFront, inList)
  redis.call('HSET', state, 'token', token, 'writer', writer, 'head', digits(head), 'loose', table.concat(inFront, ' '), 'run', digits(inList))
end

local holding = redis.call('EXISTS', holds) == 1
local listLength = redis.call('LLEN', queue)
local listRows = math.min(listLength, maxRows)
if large and listLength == 0 then
  redis.call('HDEL', state, 'large')
elseif listRows >= manyRows and listRows * smallPayload <= maxBytes and not large and not holding and redis.call('EXISTS', front) == 0 then
  saveBatch({}, listRows)
  return { 0, head, listRows, 0 }, work
end

local firstHold = { [noGroup] = math.huge }

local function isHeld(group, pos)
  if not firstHold[group] then
    local name = redis.call('ZRANGE', holds, '[' .. group, '(' .. group .. ':', 'BYLEX', 'LIMIT', '0', '1')[1]
    firstHold[group] = name and tonumber(string.sub(name, 9)) or math.huge
  end
  return firstHold[group] < pos
end

local positions, records, taken, held = {}, {}, 0, {}
local seen, wantedBytes, heldBytes, leftBytes, largest = 0, 0, 0, 0, 1

-- Adds the queue's next row to the batch or to the held rows, or leaves it if the
-- batch is full. Returns whether to look at another.
local function takeOrHold(pos, record)
  local size = sizeOf(record)
  seen = seen + 1
  if size > largest then
    largest = size
  end
  if holding and isHeld(groupOf(record), pos) then
    if heldBytes >= stepBytes then
      return false
    end
    held[#held + 1], heldBytes = { pos, groupOf(record) }, heldBytes + size
  else
    wantedBytes = wantedBytes + size
    if wantedBytes <= maxBytes or taken == 0 then
      taken = taken + 1
      positions[taken], records[taken] = pos, record
    else
      leftBytes = leftBytes + size
    end
  end
  return seen < maxRows and (wantedBytes <= maxBytes or holding and heldBytes + leftBytes <= searchBytes)
end

local function scan()
  for _, pos in ipairs(redis.call('ZRANGE', front, '0', digits(maxRows - 1))) do
    if not takeOrHold(tonumber(pos), redis.call('HGET', rows, pos)) then
      return
    end
  end
  -- Little may be read in vain, so pages stay short if any record can be large.
  local offset, count, most = 0, 2, large and 4 or 128
  while true do
    local page = redis.call('LRANGE', queue, digits(offset), digits(offset + math.min(count, maxRows - seen) - 1))
    for i = 1, #page do
      if not takeOrHold(head + offset + i, page[i]) then
        return
      end
    end
    if #page < count then
      return
    end
    offset, count = offset + count, math.min(4 * count, most, math.ceil(1024 * 1024 / largest))
  end
end

if maxRows > 0 then
  scan()
end
for _, row in ipairs(held) do
  setAside(row[1], holdCause, row[2])
end

-- The batch is some rows of `front`, followed by the first records of the list.
local result, inFront = { #held, head, 0, 0 }, {}
while #inFront < taken and positions[#inFront + 1] <= head do
  inFront[#inFront + 1] = digits(positions[#inFront + 1])
  result[4 + #inFront] = inFront[#inFront]
end
result[3], result[4] = taken - #inFront, #inFront
saveBatch(inFront, taken - #inFront)

local before = #result
for i = 1, taken do
  result[before + i] = records[i]
end
return result, work + seen + (wantedBytes + heldBytes) / 1024
