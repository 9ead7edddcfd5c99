"""What `watch --all` has asked for. It is on disk, and so outlasts the service."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dagwarden.state.home import Home
from dagwarden.state.stored import Stored


@dataclass(frozen=True)
class WatchOrder:
    flags: Mapping[str, Any]  # the settings given on its command line
    environment: Mapping[str, str]  # what leads HTCondor's tools to the schedd

    @staticmethod
    def file(home: Home) -> Stored[WatchOrder]:
        return Stored(
            home.state / "watch-all.json", WatchOrder, "Run `dagwarden watch --all` again."
        )
