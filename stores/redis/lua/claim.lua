-- Takes the steps of ferry.Claim. The arguments below are followed by a position
-- and a cause for each burial, and then by the records to add.
--
-- Returns nothing on a conflict. Otherwise returns, in order:
--   the number of rows that were held
--   head (see lane.lua)
--   the number of the batch's rows that are in the list
--   the number that are in `front`, and then their positions
--   the batch's records, unless the caller is to fetch them
local prev, token, writer, landed, holdCause = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1', ARGV[5]
local maxRows, maxBytes, burials = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])

-- The search for held rows goes on past a full batch, but not past this many
-- bytes. The next claim finds the rest.
local searchBytes = 16 * 1024 * 1024

-- Copying records through Lua costs several times what the rest does. A batch of
-- manyRows or more is left for the caller to fetch, if it is sure to fit. Unless
-- `large` is set, no record in the list has a payload over smallPayload.
local manyRows, smallPayload = 100, 512

local open = redis.call('HMGET', state, 'token', 'head', 'loose', 'run', 'large')
if (open[1] or '') ~= prev then
  return {}
end
local head, large = tonumber(open[2]) or 0, open[5]

-- Moves the list's records up to a position into `front`.
local function moveToFront(last)
  while head < last do
    local record = redis.call('LPOP', queue)
    if not record then
      return
    end
    head = head + 1
    redis.call('HSET', rows, head, record)
    redis.call('ZADD', front, head, head)
  end
end

local function setAside(pos, cause, group)
  moveToFront(pos)
  if redis.call('ZREM', front, pos) == 0 then
    return
  end
  group = group or groupOf(redis.call('HGET', rows, pos))
  redis.call('ZADD', letters, pos, pos)
  redis.call('HSET', causes, pos, group .. cause)
  if isHolding(cause) then
    redis.call('ZADD', holds, 0, holdName(group, pos))
  end
  if isDead(cause) then
    redis.call('HINCRBY', state, 'dead', 1)
  end
end

if landed then
  for pos in string.gmatch(open[3] or '', '%d+') do
    redis.call('ZREM', front, pos)
    redis.call('HDEL', rows, pos)
  end
  local inList = tonumber(open[4]) or 0
  if inList > 0 then
    redis.call('LTRIM', queue, inList, -1)
    head = head + inList
    -- Whatever fails below, a repeat of this claim must not trim again.
    redis.call('HSET', state, 'head', head, 'run', 0)
  end
end
for i = 9, 8 + 2 * burials, 2 do
  setAside(tonumber(ARGV[i]), ARGV[i + 1])
end
for i = 9 + 2 * burials, #ARGV do
  redis.call('RPUSH', queue, ARGV[i])
  if sizeOf(ARGV[i]) > smallPayload then
    large = redis.call('HSET', state, 'large', 1)
  end
end

local function saveBatch(inFront, inList)
  redis.call('HSET', state, 'token', token, 'writer', writer, 'head', head, 'loose', table.concat(inFront, ' '), 'run', inList)
end

local holding = redis.call('EXISTS', holds) == 1
local listLength = redis.call('LLEN', queue)
local listRows = math.min(listLength, maxRows)
if large and listLength == 0 then
  redis.call('HDEL', state, 'large')
elseif listRows >= manyRows and listRows * smallPayload <= maxBytes and not large and not holding and redis.call('EXISTS', front) == 0 then
  saveBatch({}, listRows)
  return { 0, head, listRows, 0 }
end

local firstHold = { [noGroup] = math.huge }

local function isHeld(group, pos)
  if not firstHold[group] then
    local name = redis.call('ZRANGE', holds, '[' .. group, '(' .. group .. ':', 'BYLEX', 'LIMIT', 0, 1)[1]
    firstHold[group] = name and tonumber(string.sub(name, 9)) or math.huge
  end
  return firstHold[group] < pos
end

local positions, records, taken, held = {}, {}, 0, {}
local seen, seenBytes, wantedBytes, largest = 0, 0, 0, 1

-- Adds the queue's next row to the batch or to the held rows, or leaves it if the
-- batch is full. Returns whether to look at another.
local function takeOrHold(pos, record)
  local size = sizeOf(record)
  seen, seenBytes = seen + 1, seenBytes + size
  if size > largest then
    largest = size
  end
  if holding and isHeld(groupOf(record), pos) then
    held[#held + 1] = { pos, groupOf(record) }
  else
    wantedBytes = wantedBytes + size
    if wantedBytes <= maxBytes or taken == 0 then
      taken = taken + 1
      positions[taken], records[taken] = pos, record
    end
  end
  return seen < maxRows and seenBytes <= (holding and maxBytes + searchBytes or maxBytes)
end

local function scan()
  for _, pos in ipairs(redis.call('ZRANGE', front, 0, maxRows - 1)) do
    if not takeOrHold(tonumber(pos), redis.call('HGET', rows, pos)) then
      return
    end
  end
  -- Pages grow while records are small, so that little is read in vain.
  local offset, count = 0, 2
  while true do
    local page = redis.call('LRANGE', queue, offset, offset + math.min(count, maxRows - seen) - 1)
    for i = 1, #page do
      if not takeOrHold(head + offset + i, page[i]) then
        return
      end
    end
    if #page < count then
      return
    end
    offset, count = offset + count, math.min(4 * count, 128, math.ceil(1024 * 1024 / largest))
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
  inFront[#inFront + 1] = string.format('%d', positions[#inFront + 1])
  result[4 + #inFront] = inFront[#inFront]
end
result[3], result[4] = taken - #inFront, #inFront
saveBatch(inFront, taken - #inFront)

local before = #result
for i = 1, taken do
  result[before + i] = records[i]
end
return result
