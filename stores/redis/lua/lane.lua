-- The keys of one lane.
--
-- Writers push records onto the list `queue`. Positions are not stored with them:
-- the first record is at head + 1, where head counts all that ever left the list.
-- So records may leave the list only from the left. To set aside one in the
-- middle, a script moves it and all before it to `rows`. Each position in `rows`
-- is either in `letters`, or in `front`: still pending, and ahead of the list.
--
-- The fields of `state` are:
--   head           see above
--   token, writer  those of the open batch
--   loose          the open batch's positions that are in `front`, joined by spaces
--   run            how many of the list's first records are in the open batch
--   large          set while the list may have a payload over 512 bytes
--   dead           the number of dead letters
--   resolution     the id of the last call of resolve.lua
--   resolved       that call's result
local queue = KEYS[1] -- list of records
local state = KEYS[2] -- hash
local front = KEYS[3] -- sorted set of positions
local rows = KEYS[4] -- hash: position to record
local letters = KEYS[5] -- sorted set of positions
local causes = KEYS[6] -- hash: a letter's position to its group and cause
local holds = KEYS[7] -- sorted set, in lexical order: a holdName for each letter that holds its group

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

