"""The key schema, format 1. The Lua scripts build the same names.

dagwarden:1:
  inbox               stream  records that wait to be counted; each is deleted once it is
  awake               string  set while a counting task is awake or on its way
  rejects             stream  the newest records that were set aside, each with its reason
  totals              hash    rejected records by reason, and the wake-up serial
  celery:QUEUE        list    Celery's wake-up messages
  ap:HOME:            one user's service on one access point
    alive             string  expires when the service stops following its DAGs
    dirty             set     DAGs whose journal has grown
    metrics           hash    latency histograms, push errors, the time of the last beat
    events            stream  the newest changes, for `dagwarden events`
    calls             list    events that wait for their hooks
  dag:KEY:
    home              string  the HOME that follows this DAG; gone once it is a summary
    version           string  counts its monitor's writes, to fence off a stale one
    info              hash    what the schedd said, how the last push went, records dropped,
                              the tries whose stderr is being read, how far the snapshot has come
    counts            hash    COUNTER<tab>POOL; the empty POOL is the unknown one
    timeline          hash    START<tab>OUTCOME<tab>POOL
    seen              zset    ids of the records that may be sent twice, by when they were counted
    cursors, jobs     hash    how far each log is read, and the jobs that are open at that point
    queue             hash    STATE<tab>GROUP: those jobs, counted; kind<tab>KIND: one of its nodes
    arrivals          hash    jobs newly submitted, by the template epoch that they saw
    journal           list    counted records that the snapshot does not hold yet
    snapshot          string  the policy's state
    desired           string  the DesiredState
    decisions         list    the newest decisions
    hooks             hash    calls, failures and the last error of each hook
"""

from __future__ import annotations

PREFIX = "dagwarden:1:"
INBOX = PREFIX + "inbox"
GROUP = "counters"
WAKE_FLAG = PREFIX + "awake"
REJECTS = PREFIX + "rejects"
TOTALS = PREFIX + "totals"
CELERY = PREFIX + "celery:"
SNAPSHOT, DESIRED = "snapshot", "desired"
UNREAD = "unread"  # in info

SUMMARY_PARTS = ("info", "counts", "timeline", "cursors", DESIRED, "decisions", "hooks", "queue")
WORKING_PARTS = ("home", "version", "seen", "jobs", "arrivals", "journal", SNAPSHOT)
ACCESS_POINT_PARTS = ("metrics", "events", "calls", "dirty")


def of_dag(key: str, part: str) -> str:
    return f"{PREFIX}dag:{key}:{part}"


def of_access_point(home_id: str, part: str) -> str:
    return f"{PREFIX}ap:{home_id}:{part}"
