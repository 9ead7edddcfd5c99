"""An example hook: a job held for using too much memory runs again with twice as much.

hooks = ["more-memory"]
hook_options = { max_memory_mb = 16384 }
"""

from __future__ import annotations

from dagwarden.hooks import Action, Event, SetOnJobs, needs, on

OUT_OF_RESOURCES = 34  # HTCondor's own hold code; a site's policy has another, and says "memory"
MAX_MEMORY_MB = 16_384


@on("hold")
@needs("max_memory_mb", "a number", lambda most: most is None or type(most) in (int, float))
def more_memory(event: Event) -> list[Action]:
    hold = event.hold
    if hold is None or not event.job:
        return []
    says_memory = "memory" in hold.reason.lower()
    if not (says_memory or (hold.code == OUT_OF_RESOURCES and "disk" not in hold.reason.lower())):
        return []
    # RequestMemory is often an expression; then the slot's size says what it came to.
    sizes = (event.job.get(name) for name in ("RequestMemory", "MemoryProvisioned"))
    had = next((size for size in sizes if isinstance(size, int)), None)
    most = event.options.get("max_memory_mb", MAX_MEMORY_MB)
    if had is None or had >= most:
        return []
    more = {"RequestMemory": min(2 * had, most)}
    return [SetOnJobs(more, job=(hold.cluster, hold.proc), release=True)]
