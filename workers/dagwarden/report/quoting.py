"""Kept stderr, as a ticket quotes it. It is private, so nothing that is served may import this."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dagwarden import stderr_samples
from dagwarden.model import Place
from dagwarden.report import words
from dagwarden.report.units import moment
from dagwarden.stderr_samples import StderrSample


def quoted(samples: Sequence[StderrSample], place: Place) -> Iterator[str]:
    """Each different text once. With none, why there is none."""
    found = stderr_samples.of_place(samples, place)
    by_text = {each.text: each for each in reversed(found) if each.text.strip()}
    for sample in reversed(by_text.values()):
        attempt = sample.attempt
        part = "The end of stderr" if sample.is_cut else "Stderr"
        job = f"job {attempt.cluster}.{attempt.proc} on {attempt.host} at {moment(attempt.ended)}"
        yield from ("", f"{part} of {job} ({words.ending(attempt)}):")
        yield from (f"  > {line.expandtabs()}".rstrip() for line in sample.text.splitlines())
    if not by_text and found and found[0].gap:
        yield from ("", found[0].gap.sentence)
