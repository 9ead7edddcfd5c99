"""Kept stderr, as a report quotes it. It is private, so nothing that is served may import this."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence

from dagwarden.model import Place
from dagwarden.state import stderr_samples
from dagwarden.state.stderr_samples import StderrSample
from dagwarden.status import words
from dagwarden.status.units import moment, plain

MOST_QUOTES = 5


def of_place(
    samples: Sequence[StderrSample], place: Place, excused: Container[tuple[int, int, int]] = ()
) -> Iterator[str]:
    """Lines for a ticket, but none of the `excused` runs: a user's bug would mislead the admin."""
    return _quotes(_there([each for each in samples if each.attempt.id not in excused], place))


def gap(samples: Sequence[StderrSample], place: Place) -> list[str]:
    """Why none has any text, if that is so."""
    return [each.gap.sentence for each in _there(samples, place)[:1] if each.gap]


def of_nodes(samples: Sequence[StderrSample], nodes: Container[str]) -> str:
    """A bug in the jobs earns no place a ticket."""
    theirs = [each for each in samples if each.attempt.node in nodes]
    theirs.sort(key=lambda each: -each.attempt.ended)
    return "\n".join(map(plain, _quotes(theirs))).lstrip()


def _there(samples: Sequence[StderrSample], place: Place) -> list[StderrSample]:
    samples = [each for each in samples if each.place == place or not place.is_trait]
    return stderr_samples.of_place(samples, place)


def _quotes(samples: Iterable[StderrSample]) -> Iterator[str]:
    """Each different text once."""
    by_text: dict[str, StderrSample] = {}
    for each in samples:
        if each.text.strip():
            by_text.setdefault(each.text, each)
    for sample in list(by_text.values())[:MOST_QUOTES]:
        attempt = sample.attempt
        part = "The end of stderr" if sample.is_cut else "Stderr"
        job = words.job_id(attempt)
        node = "" if attempt.node == job else f", node {attempt.node},"
        where = f"on {attempt.host} at {moment(attempt.ended)}"
        yield from ("", f"{part} of job {job}{node} {where} ({words.ending(attempt)}):")
        yield from (f"  > {line.expandtabs()}".rstrip() for line in sample.text.splitlines())
