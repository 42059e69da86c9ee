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
--   large          set while the list may have a payload over smallPayload; see append.go
--   dead           the number of dead letters
--   resolutions    the ids and results of the latest calls of resolve.lua
--   resolution, resolved   the same for one call of an earlier release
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
  local size = #record < 12 and 0 or struct.unpack('>I4', record, 9)
  return size < #record and size or #record
end

local function isDead(cause)
  return string.byte(cause, 1) == 1
end

local function isHolding(cause)
  return string.byte(cause, 2) == 1
end

local function holdName(group, pos)
  return group .. string.format('%016.0f', pos)
end

-- Returns how a position is spelled in `rows` and the keys that refer to it.
-- That is in digits, unless an earlier release put it there on Redis 7.2.4, which
-- gives the multiples of `round` an exponent, as in 1.1e+9. Such a relay may
-- still be running.
local round = 100000000
local function nameOf(pos)
  if pos % round == 0 then
    local name = string.gsub(string.format('%.8e', pos), '%.?0*e%+0?', 'e+')
    if redis.call('HGET', rows, name) then
      return name
    end
  end
  return digits(pos)
end

-- Returns the position at an index of a sorted set, or zero.
local function positionAt(set, index)
  return tonumber(redis.call('ZRANGE', set, index, index)[1]) or 0
end

-- Returns the highest position in `rows`. It is at most head.
local function lastMoved()
  return math.max(positionAt(front, '-1'), positionAt(letters, '-1'))
end

