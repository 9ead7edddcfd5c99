"""Errors that a user can act on. Each says what happened, where, and what to do next."""

from __future__ import annotations


class DagwardenError(Exception):
    """The command line prints these without a traceback."""

    def __init__(self, problem: str, remedy: str, place: str = "") -> None:
        super().__init__(problem, remedy, place)
        self.problem = problem
        self.remedy = remedy
        self.place = place

    def __str__(self) -> str:
        prefix = f"{self.place}: " if self.place else ""
        return f"{prefix}{self.problem} {self.remedy}"


class UsageError(DagwardenError):
    """An argument that can never be right."""


class DagError(DagwardenError):
    """A DAG file that cannot be read, guarded or submitted."""


class SettingsError(DagwardenError):
    """A bad or unknown setting."""


class CondorError(DagwardenError):
    """HTCondor is missing, silent, or said no."""


class NotifyError(DagwardenError):
    """A message cannot be sent."""


class ServiceError(DagwardenError):
    """The service, or a program that it needs, is not there."""


class StoreError(ServiceError):
    """Redis is out of reach, or holds data that this version cannot read."""


class StateError(ServiceError):
    """A file in the home folder cannot be read."""
