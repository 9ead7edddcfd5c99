"""Every number that shapes a decision. The limits on memory stand beside their tables."""

# How unlikely a place's failures must be, were it as good as the others
PAUSE_NEW = 0.02  # for a place that has never worked
PAUSE_PROVEN = 0.0005  # one that has is asked at every failure, and mostly in vain
EXCLUDE = 0.01  # that any place of the whole workflow would look so bad

WINDOW = 32  # results of a place; also the starts that an exclusion lasts at least
SEVERAL = 3  # hosts or jobs, which one or two bad ones cannot account for
MANY = 8  # good runs that vouch for a place
FEW_SITES = 4  # where more fail and none works, the jobs are likelier at fault

SLOWER = 4.0  # how much a slow machine may take over a fast one; also the step of the back-off
FAR = 10.0  # how much no machine's speed explains

SETTLING = 3.0  # seconds by which a loaded access point may delay an event
GRACE = 10.0  # seconds for which a first failure pauses, once other places run jobs
PUSH = 30.0  # seconds for a pause to reach a busy schedd, or a POST script to give its word
