"""What a way in tells its user. It goes to stderr, since stdout is HTCondor's."""

from __future__ import annotations

import sys

from dagwarden.config import Settings
from dagwarden.state.home import Home
from dagwarden.state.service_plan import exporter_url


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def pass_on(output: bytes) -> None:
    sys.stdout.buffer.write(output)
    sys.stdout.flush()


def say_what_is_guarded(work: str, settings: Settings) -> None:
    observing = f"Observing {work}: decisions are reported, and nothing is changed."
    say(observing if settings.observe else f"Guarding {work}.")


def say_how_to_follow(home: Home, cluster: int | None, what: str = "it") -> None:
    page = (
        f", or at {url}/{f'?dag={cluster}' if cluster else ''}"
        if (url := exporter_url(home))
        else "."
    )
    say(f"Follow {what} with `dagwarden status --watch`{page}")
