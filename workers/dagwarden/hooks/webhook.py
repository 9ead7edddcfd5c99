"""An example hook: POST each exclusion to a web address, as JSON.

hooks = ["webhook"]
hook_options = { webhook_url = "https://chat.example.org/hooks/dagwarden" }
"""

from __future__ import annotations

import json
from dataclasses import asdict
from urllib.request import Request, urlopen

from dagwarden.hooks import Event, on


@on("change")
def webhook(event: Event) -> None:
    change = event.change
    if change is None or change.state != "excluded":
        return
    url = str(event.options.get("webhook_url", ""))
    if not url.startswith(("https://", "http://")):
        raise ValueError("Set webhook_url in hook_options to an https:// or http:// address.")
    dag = event.dag.get("ClusterId")
    place = change.pool if change.host is None else f"{change.host} in {change.pool}"
    message = {"id": event.id, "dag": dag, "text": f"DAG {dag} avoids {place}. {change.reason}"}
    # A hook can be called twice for one event, and the receiver can tell by this key.
    headers = {"Content-Type": "application/json", "Idempotency-Key": event.id}
    urlopen(Request(url, json.dumps(asdict(change) | message).encode(), headers)).close()
