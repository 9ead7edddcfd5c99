#!lua flags=allow-oom
wake(ARGV[1], ARGV[2], tonumber(ARGV[3]))
