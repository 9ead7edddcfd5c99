#!lua flags=allow-oom
-- The field names of each hash, which is emptied.
local fields = {}
for i, hash in ipairs(ARGV) do
  fields[i] = redis.call('HKEYS', hash)
  if #fields[i] > 0 then redis.call('DEL', hash) end
end
return fields
