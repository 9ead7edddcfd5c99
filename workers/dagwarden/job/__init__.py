"""What we add to a job, as pure functions from its own expressions to ours.

A guard folder holds a copy of this package, so it uses the standard library only.
"""
