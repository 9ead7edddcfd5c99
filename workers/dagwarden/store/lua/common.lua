-- Shared by every script. keys.py has the key schema; scripts.py defines the capitalised names.
local INBOX = PREFIX .. 'inbox'
local BELL = PREFIX .. 'bell'
local BELL_MILLISECONDS = 2000

local function of_dag(key, part) return PREFIX .. 'dag:' .. key .. ':' .. part end
local function of_access_point(home, part) return PREFIX .. 'ap:' .. home .. ':' .. part end

-- Send a Celery task, unless `most` messages already wait in its queue.
local function wake(queue, task, most)
  local list = PREFIX .. 'celery:' .. queue
  if redis.call('LLEN', list) >= most then return end
  local id = 'wake-' .. redis.call('HINCRBY', PREFIX .. 'totals', 'wake_ups', 1)
  redis.call('LPUSH', list, (WAKE_UP:gsub('@(%a+)', {task = task, id = id, queue = queue})))
end

-- Wake a counting task, unless one is awake.
local function ring()
  if redis.call('SET', BELL, 1, 'NX', 'PX', BELL_MILLISECONDS) then
    wake(COUNT_QUEUE, COUNT_TASK, MAX_WAKE_UPS)
  end
end

