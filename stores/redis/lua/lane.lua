-- The keys of one lane.
--
-- Writers push records onto the list `queue`. Its first record has the position
-- head + 1, where head counts all that ever left the list, so records leave it
-- only from the left. One that must leave out of turn moves to `rows`, and so do
-- those before it. Each position in `rows` is either in `front`, which is the
-- part of the queue that comes before the list, or in `letters`.
local queue = KEYS[1] -- list of records
local state = KEYS[2] -- hash: head, dead, large, and the open batch (token, writer, loose, run)
local front = KEYS[3] -- sorted set of positions
local rows = KEYS[4] -- hash: position to record
local letters = KEYS[5] -- sorted set of positions
local causes = KEYS[6] -- hash: a letter's position to its group and cause
local holds = KEYS[7] -- sorted set, by name: group and position of each letter that holds

-- A group has 64 bits and a Lua number only 53, so it stays a string.
local noGroup = '\0\0\0\0\0\0\0\0'

-- Redis does not undo a script that fails, so these two accept a damaged record.
local function groupOf(record)
  return #record < 8 and noGroup or string.sub(record, 1, 8)
end

local function sizeOf(record)
  return #record < 12 and 0 or (struct.unpack('>I4', record, 9))
end

local function isDead(cause)
  return string.byte(cause, 1) == 1
end

local function isHolding(cause)
  return string.byte(cause, 2) == 1
end

local function holdName(group, pos)
  return group .. string.format('%016d', pos)
end

