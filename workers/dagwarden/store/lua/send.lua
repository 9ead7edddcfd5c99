#!lua
-- Add records to the inbox: all of them, or none if it is full.
if redis.call('XLEN', INBOX) >= MAX_INBOX_RECORDS then return 0 end
for _, record in ipairs(ARGV) do redis.call('XADD', INBOX, '*', 'record', record) end
wake_counter()
return 1
