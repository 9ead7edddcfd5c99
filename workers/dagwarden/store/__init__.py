"""Everything kept in Redis. The key schema is in keys.py."""
