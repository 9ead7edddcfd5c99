#!lua flags=allow-oom
-- Say that a service is alive, and wake a counter for records whose wake-up or worker was lost.
redis.call('SET', of_access_point(ARGV[1], 'alive'), 1, 'EX', ARGV[2])
if redis.call('XLEN', INBOX) > 0 then wake_counter() end
