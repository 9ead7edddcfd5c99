"""What a check has to say."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

from dagwarden.errors import DagwardenError


class Grade(StrEnum):
    OK = "ok"
    WARN = "warn"  # protection works, but something may hurt or could not be checked
    FAIL = "FAIL"


class Finding(NamedTuple):
    grade: Grade
    text: str
    remedy: str = ""


def ok(text: str) -> Finding:
    return Finding(Grade.OK, text)


def warn(text: str, remedy: str) -> Finding:
    return Finding(Grade.WARN, text, remedy)


def fail(text: str, remedy: str) -> Finding:
    return Finding(Grade.FAIL, text, remedy)


def of_error(error: DagwardenError, grade: Grade = Grade.FAIL) -> Finding:
    place = f"{error.place}: " if error.place else ""
    return Finding(grade, place + error.problem, error.remedy)
