#!lua
-- The POST shim's one call: add a record.
local record = ARGV[1]

if redis.call('XLEN', INBOX) < MAX_INBOX_RECORDS then
  redis.call('XADD', INBOX, '*', 'record', record)
  wake_counter()
end
return redis.status_reply('OK')
