#!lua flags=allow-oom
-- From 0, because shims may have added records before any worker ran.
redis.pcall('XGROUP', 'CREATE', INBOX, GROUP, '0', 'MKSTREAM')
