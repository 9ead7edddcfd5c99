"""Running the access point's own HTCondor tools."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from dagwarden.errors import CondorError

Ad = dict[str, Any]
Texts = dict[str, str]  # expressions, in the syntax that an edit takes, by lower-case name
Environment = Mapping[str, str]


def condor_environment() -> dict[str, str]:
    """The part of this process's environment that leads HTCondor's tools to their pool."""
    wanted = ("PATH", "CONDOR_CONFIG")
    inherited = ("_CONDOR_ANCESTOR_", "_CONDOR_JOB_AD", "_CONDOR_SCRATCH_DIR")
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in wanted
        or (name.upper().startswith("_CONDOR_") and not name.startswith(inherited))
    }
    if os.path.isfile(config := environment.get("CONDOR_CONFIG", "")):
        environment["CONDOR_CONFIG"] = os.path.abspath(config)  # the service runs elsewhere
    return environment


def applied(environment: Environment) -> dict[str, str]:
    """This process's environment, leading to another's pool."""
    own = condor_environment()
    return {name: value for name, value in os.environ.items() if name not in own} | {**environment}


def run(
    environment: Environment,
    *command: str,
    seconds: float = 20.0,
    text: str = "",
    check: bool = True,
) -> str:
    """`text` goes to its standard input."""
    try:
        done = subprocess.run(
            command,
            env=applied(environment),
            input=text.encode(errors="replace"),
            capture_output=True,
            timeout=seconds,
            check=False,
        )
    except FileNotFoundError:
        remedy = "Run dagwarden on an access point, with HTCondor's programs on PATH."
        raise CondorError(f"{command[0]} is not on PATH.", remedy) from None
    except OSError as error:
        raise CondorError(f"It did not start ({error}).", "Check HTCondor.", command[0]) from None
    except subprocess.TimeoutExpired:
        problem = f"HTCondor did not answer within {seconds:g} s."
        raise CondorError(problem, "Check that it is running, and its load.", command[0]) from None
    if check and done.returncode:
        words = " ".join(done.stderr.decode(errors="replace").split("Extra Info")[0].split())
        problem = f"{words[:300].rstrip('.') or 'It failed'}."
        raise CondorError(problem, "Check that HTCondor is running.", command[0])
    return done.stdout.decode(errors="replace")


def ads(
    environment: Environment,
    command: Sequence[str],
    constraint: str,
    attributes: Sequence[str] = (),
    seconds: float = 20.0,
) -> list[Ad]:
    """An attribute that is not a plain value comes as the text /Expr(...)/."""
    arguments = [*command, "-json", "-constraint", constraint, *projection(attributes)]
    listing = run(environment, *arguments, seconds=seconds)
    try:
        return list(json.loads(listing.strip() or "[]", strict=False))
    except ValueError:
        raise CondorError("Its output is not JSON.", "Check HTCondor.", command[0]) from None


def texts(listing: str) -> list[Texts]:
    """The ads of a listing in the long form."""
    lines = (ad.split("\n") for ad in listing.split("\n\n") if ad.strip())
    parts = ((line.partition(" = ") for line in ad) for ad in lines)
    return [{name.lower(): value for name, equals, value in ad if equals} for ad in parts]


def projection(attributes: Sequence[str]) -> list[str]:
    return ["-attributes", ",".join(attributes)] if attributes else []


def text_of(ad: Mapping[str, Any], attribute: str) -> str | None:
    """A value as a name. ClassAds ignore the case of attribute names."""
    wanted = attribute.lower()
    value = next((value for name, value in ad.items() if name.lower() == wanted), None)
    if isinstance(value, bool):
        return str(value).lower()
    is_name = isinstance(value, str | int) and not str(value).startswith("/Expr(")
    return str(value) or None if is_name else None


def setting(environment: Environment, name: str, *options: str) -> str | None:
    try:
        return run(environment, "condor_config_val", *options, name).strip() or None
    except CondorError:
        return None


def daemon_setting(environment: Environment, name: str, *whose: str) -> str | None:
    """As a running daemon has it, such as "-schedd". None if it has none, or does not say."""
    try:
        value = run(environment, "condor_config_val", *whose, name, seconds=5).strip()
    except CondorError:
        return None
    return None if value.startswith("Not defined") else value
