#!lua
-- The POST shim's one call: add a record, and answer with the decisions on the node's failed tries.
local record, key, clusters = ARGV[1], ARGV[2], ARGV[3]

if redis.call('XLEN', INBOX) < MAX_INBOX_RECORDS then
  redis.call('XADD', INBOX, '*', 'record', record)
  wake_counter()
end

local home = redis.call('GET', of_dag(key, 'home'))
if not home or redis.call('EXISTS', of_access_point(home, 'alive')) == 0 then
  return redis.status_reply('down')
end
local letters = {}
for cluster in clusters:gmatch('%S+') do
  letters[#letters + 1] = (redis.call('HGET', of_dag(key, 'rulings'), cluster) or '?'):sub(1, 1)
end
return redis.status_reply('up ' .. table.concat(letters))
