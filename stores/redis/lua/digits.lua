-- Every number goes to a command through this. Left to themselves, Lua rounds a
-- number to 14 digits, and Redis 7.2.4 writes 100000000 as 1e+8.
local function digits(n)
  return string.format('%.0f', n)
end

