#!lua
-- Give a DAG's timeline longer steps, so that it stays the same size however long the DAG runs.
local timeline, step = of_dag(ARGV[1], 'timeline'), tonumber(ARGV[2])
local info = of_dag(ARGV[1], 'info')
if (tonumber(redis.call('HGET', info, 'step')) or 0) >= step then return end
redis.call('HSET', info, 'step', step)
local fields = redis.call('HGETALL', timeline)
redis.call('DEL', timeline)
for i = 1, #fields, 2 do
  local start, rest = fields[i]:match('^(%d+)(\t.*)$')
  redis.call('HINCRBY', timeline, (start - start % step) .. rest, fields[i + 1])
end
