"""What `watch --all` has asked for. It is on disk, and so outlasts the service."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

import msgspec

from dagwarden.files import replace_file
from dagwarden.state.home import Home

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WatchOrder:
    flags: Mapping[str, Any]  # the settings given on its command line
    environment: Mapping[str, str]  # what leads HTCondor's tools to the schedd
    format: Literal[1] = 1

    @staticmethod
    def path(home: Home) -> Path:
        return home.state / "watch-all.json"

    @classmethod
    def load(cls, home: Home) -> Self | None:
        try:
            return msgspec.convert(json.loads(cls.path(home).read_bytes()), cls)
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            log.warning("%s: %s. Run `dagwarden watch --all` again.", cls.path(home), error)
            return None

    def save(self, home: Home) -> None:
        replace_file(self.path(home), json.dumps(asdict(self)))
