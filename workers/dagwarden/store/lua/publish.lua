#!lua flags=allow-oom
-- Store what the policy decided. A snapshot replaces the journal batches that it has taken in.
-- Returns 1, or nil to a stale monitor.
local key, version, news = ARGV[1], ARGV[2], cjson.decode(ARGV[3])
if redis.call('GET', of_dag(key, 'version')) ~= version then return nil end
redis.call('INCR', of_dag(key, 'version'))
local home = redis.call('GET', of_dag(key, 'home'))

if news.desired ~= '' then redis.call('SET', of_dag(key, 'desired'), news.desired) end
for _, decision in ipairs(news.decisions) do
  redis.call('RPUSH', of_dag(key, 'decisions'), decision)
  redis.call('LTRIM', of_dag(key, 'decisions'), -MAX_DECISIONS, -1)
end
for _, event in ipairs(news.events) do
  redis.call('XADD', of_access_point(home, 'events'), 'MAXLEN', MAX_EVENTS, '*', 'event', event)
end
for _, call in ipairs(news.calls) do
  if redis.call('RPUSH', of_access_point(home, 'calls'), call) > MAX_HOOK_CALLS then
    redis.call('RPOP', of_access_point(home, 'calls'))
    redis.call('HINCRBY', of_access_point(home, 'metrics'), 'hook_calls_dropped', 1)
  end
end
if ARGV[4] ~= '' then
  redis.call('SET', of_dag(key, 'snapshot'), ARGV[4])
  redis.call('LTRIM', of_dag(key, 'journal'), news.batches, -1)
end
redis.call('HSET', of_dag(key, 'info'), 'batches', ARGV[4] == '' and news.batches or 0)
return 1
