-- Shared by every script. keys.py has the key schema; scripts.py defines the capitalised names.
local INBOX = PREFIX .. 'inbox'
local WAKE_FLAG = PREFIX .. 'awake'
local WAKE_FLAG_MILLISECONDS = 2000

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
local function wake_counter()
  if redis.call('SET', WAKE_FLAG, 1, 'NX', 'PX', WAKE_FLAG_MILLISECONDS) then
    wake(COUNT_QUEUE, COUNT_TASK, MAX_WAKE_UPS)
  end
end

