"""What runs in DAGMan's place, from the guard folder's copy of this code. Start at wrapper.py."""
