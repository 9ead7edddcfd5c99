#!lua flags=allow-oom
-- Count a batch, and take it off the inbox. It runs at maxmemory too, because it frees memory.
-- Each entry is a Countable or a Reject, which inbox.py defines.
-- The caller has validated everything, since an error here would not undo earlier writes.
local REJECT_FIELDS = 3
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local dags, sums, done = {}, {}, 0

local function add(hash, field, amount)
  local fields = sums[hash]
  if not fields then
    fields = {}
    sums[hash] = fields
  end
  fields[field] = (fields[field] or 0) + amount
end

local function set_aside(reason, record)
  redis.call('XADD', PREFIX .. 'rejects', 'MAXLEN', MAX_REJECTS, '*',
    'reason', reason, 'record', record:sub(1, 1000))
  add(PREFIX .. 'totals', 'rejected:' .. reason:match('^[^:]*'), 1)
end

local function open(key)
  local home = redis.call('GET', of_dag(key, 'home'))
  dags[key] = home and {
    home = home,
    counts = of_dag(key, 'counts'),
    timeline = of_dag(key, 'timeline'),
    metrics = of_access_point(home, 'metrics'),
    step = tonumber(redis.call('HGET', of_dag(key, 'info'), 'step')) or 1,
    records = {},
    sent = {},  -- how many of them were sent in each millisecond
  }
end

local function note_latency(dag, sent, records)
  local seconds = math.max(now - sent / 1000, 0)
  local bucket = 1
  while LATENCY_BUCKETS[bucket] and seconds > LATENCY_BUCKETS[bucket] do bucket = bucket + 1 end
  add(dag.metrics, 'event_bucket:' .. bucket, records)
  add(dag.metrics, 'event_milliseconds', math.floor(seconds * 1000 + 0.5) * records)
end

local function apply(dag, time, increments)
  for _, increment in ipairs(increments) do
    local counter, pool, amount = unpack(increment)
    local field = counter .. '\t' .. pool
    if type(amount) == 'string' then
      redis.call('HSET', dag.counts, field, amount)
    else
      add(dag.counts, field, amount)
      if counter == 'success' or counter == 'failure' then
        add(dag.timeline, (time - time % dag.step) .. '\t' .. field, amount)
      end
    end
  end
end

local function count(id, key, once, record, time, increments)
  if dags[key] == nil then open(key) end
  local dag = dags[key]
  if not dag then return set_aside('unknown DAG', record) end
  if once ~= '' and redis.call('ZADD', of_dag(key, 'seen'), now, once) == 0 then return end
  apply(dag, time, increments)
  local sent = id:match('^%d+')
  dag.sent[sent] = (dag.sent[sent] or 0) + 1
  dag.records[#dag.records + 1] = record
end

local entries, ids = cjson.decode(ARGV[1]), {}
for _, entry in ipairs(entries) do ids[#ids + 1] = entry[1] ~= '' and entry[1] or nil end
-- Two workers can hold one entry, when a slow one's batch is claimed. The first deletes it.
local is_all_ours = #ids == 0 or redis.call('XACK', INBOX, GROUP, unpack(ids)) == #ids
for _, entry in ipairs(entries) do
  local id = entry[1]
  if is_all_ours or #redis.call('XRANGE', INBOX, id, id) == 1 then
    done = done + 1
    if #entry == REJECT_FIELDS then set_aside(unpack(entry, 2)) else count(unpack(entry)) end
  end
end
for _, dag in pairs(dags) do
  for sent, records in pairs(dag and dag.sent or {}) do note_latency(dag, sent, records) end
end

for hash, fields in pairs(sums) do
  for field, amount in pairs(fields) do
    redis.call('HINCRBY', hash, field, string.format('%d', amount))
  end
end
for key, dag in pairs(dags) do
  if dag and #dag.records > 0 then
    local journal = of_dag(key, 'journal')
    if redis.call('RPUSH', journal, '[' .. table.concat(dag.records, ',') .. ']')
        > MAX_JOURNAL_BATCHES then
      redis.call('RPOP', journal)
      redis.call('HINCRBY', of_dag(key, 'info'), 'dropped', #dag.records)
    end
    redis.call('ZREMRANGEBYRANK', of_dag(key, 'seen'), 0, -MAX_SEEN_IDS_UNSWEPT - 1)
    redis.call('SADD', of_access_point(dag.home, 'dirty'), key)
  end
end
if #ids > 0 then redis.call('XDEL', INBOX, unpack(ids)) end
redis.call('PEXPIRE', WAKE_FLAG, WAKE_FLAG_MILLISECONDS)
return done
