"""Stage 0: which workflows run, which have ended, and which jobs are new to us."""
