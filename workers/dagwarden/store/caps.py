"""The bounds on what Redis holds.

Past one, the oldest entries go. But a full journal or queue of hook calls drops the new ones, and
counts them for `status`. Refunds enter even a full inbox, since no log or spool holds them.
"""

INBOX_RECORDS = 100_000  # past this, completions wait in the spool and events in their log
RECORD_BYTES = 16_384
REJECTS = 1_000
WAKE_UPS = 8  # in the counting queue; an access point's own queues hold one for each task
EVENTS = 10_000
HOOK_CALLS = 100_000
JOURNAL_BATCHES = 100_000
SEEN_IDS = 10_000  # after a sweep of the spool
SEEN_IDS_UNSWEPT = 200_000
DECISIONS = 1_000
TIMELINE_STEPS = 64

LATENCY_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
