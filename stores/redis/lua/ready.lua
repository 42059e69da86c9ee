-- Given the keys `queue` and `front` of every lane, returns the lanes with rows.
local ready = {}
for i = 1, #KEYS, 2 do
  if redis.call('EXISTS', KEYS[i], KEYS[i + 1]) > 0 then
    ready[#ready + 1] = (i - 1) / 2
  end
end
return ready
