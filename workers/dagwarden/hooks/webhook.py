"""An example hook: POST each exclusion to a web address, as JSON.

hooks = ["webhook"]
hook_options = { webhook_url = "https://chat.example.org/hooks/dagwarden" }
"""

from __future__ import annotations

import json
from dataclasses import asdict
from urllib.request import Request, urlopen

from dagwarden.hooks import Event, needs, on


@on("change")
@needs(
    "webhook_url",
    "an https:// or http:// address",
    lambda url: str(url).startswith(("https://", "http://")),
)
def webhook(event: Event) -> None:
    change = event.change
    if change is None or change.state != "excluded":
        return
    url = event.options["webhook_url"]
    dag = event.dag.get("ClusterId")
    place = change.pool if change.host is None else f"{change.host} in {change.pool}"
    message = {"id": event.id, "dag": dag, "text": f"DAG {dag} avoids {place}. {change.reason}"}
    # A hook can be called twice for one event, and the receiver can tell by this key.
    headers = {"Content-Type": "application/json", "Idempotency-Key": event.id}
    urlopen(Request(url, json.dumps(asdict(change) | message).encode(), headers)).close()
