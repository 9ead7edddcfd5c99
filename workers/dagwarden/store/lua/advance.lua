#!lua
-- Enqueue what was read from a DAG's logs and move its cursors, in one step: so no crash can
-- lose an event or send it twice. Returns the last stream id, or nil to a stale monitor.
local key, version, reading = ARGV[1], ARGV[2], cjson.decode(ARGV[3])
if redis.call('GET', of_dag(key, 'version')) ~= version then return nil end
redis.call('INCR', of_dag(key, 'version'))

for log, cursor in pairs(reading.cursors) do
  redis.call('HSET', of_dag(key, 'cursors'), log, cursor)
end
for _, part in ipairs({'jobs', 'queue'}) do
  for field, value in pairs(reading[part]) do
    if value == '' then
      redis.call('HDEL', of_dag(key, part), field)
    else
      redis.call('HSET', of_dag(key, part), field, value)
    end
  end
end
for epoch, jobs in pairs(reading.arrivals) do
  redis.call('HINCRBY', of_dag(key, 'arrivals'), epoch, jobs)
end

local last = ''
for i = 4, #ARGV do last = redis.call('XADD', INBOX, '*', 'record', ARGV[i]) end
if last ~= '' then wake_counter() end
return last
