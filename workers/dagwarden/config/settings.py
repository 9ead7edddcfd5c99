"""Each setting, its default, and the values that it takes."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_args, get_type_hints
from urllib.parse import urlsplit

import msgspec

from dagwarden.errors import SettingsError
from dagwarden.job.terms import TRAIT_ATTRIBUTES
from dagwarden.policy.settings import PolicySettings

SETTINGS_FORMAT = 1
ATTRIBUTE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
TRAIT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
REDIS_OPTION = re.compile(
    r"db=\d+|ssl_cert_reqs=(required|none)|(username|password|ssl_(ca_certs|certfile|keyfile))=.+"
)
POOL_GLOB = re.compile(r"[^\x00-\x1f]{1,200}")
MAIL_ADDRESS = re.compile(r"\w[\w.+'=-]{0,63}@\w[\w.-]{0,254}", re.ASCII)
NOTIFY_URL = re.compile(r"[A-Za-z0-9]{1,32}://[^\x00-\x1f]{0,4000}")
SECRET_SETTINGS = ("redis_url", "notify")
HOOK_NAME = re.compile(r"[\w.-]+(:[\w.]+)?")


@dataclass(frozen=True, kw_only=True)
class Settings(PolicySettings):
    format: int = SETTINGS_FORMAT
    # For each DAG
    pool_attribute: str | None = None  # None: picked from the collector
    host_attribute: str = "Machine"
    trait_attributes: tuple[str, ...] = TRAIT_ATTRIBUTES
    exclude: tuple[str, ...] = ()  # globs of pools; the files' lists and the flags add up
    observe: bool = False
    post_shim: bool = True
    share_exclusions: bool = True
    park_seconds: int = 120  # for which a parked job waits with no word from the service
    long_run_seconds: int = 3600  # a longer run is repeated only if its place is in doubt
    hooks: tuple[str, ...] = ()
    hook_seconds: float = 30.0
    hook_options: dict[str, Any] = dataclasses.field(default_factory=dict)
    notify: tuple[str, ...] = dataclasses.field(default=(), repr=False)  # URLs hold secrets
    stall_seconds: float = 90.0  # for which nothing runs, before the user is told
    # For the service: all from here on
    redis_url: str | None = dataclasses.field(default=None, repr=False)  # may hold a password
    workers: int = 2
    page: bool = True  # with the metrics; without them nothing listens on a port
    port: int = 0
    schedd_seconds: float = 20.0
    keep_days: float = 7.0
    idle_seconds: float = 600.0  # with no work, after which the service exits; 0 is never


NAMES = tuple(field.name for field in dataclasses.fields(Settings))
SERVICE_SETTINGS = NAMES[NAMES.index("redis_url") :]
_TYPES = get_type_hints(Settings)
_TYPE_WORDS = {
    bool: "true or false",
    int: "a valid integer",
    float: "a number",
    str: 'text in "quotes"',
    str | None: 'text in "quotes"',
    tuple[int, ...]: "a list of integers, as in [1, 2]",
    tuple[str, ...]: 'a list of texts, as in ["a", "b"]',
    dict[str, Any]: "a table",
}


def _is_redis_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        if not all(map(REDIS_OPTION.fullmatch, filter(None, parts.query.split("&")))):
            return False
        if parts.scheme == "unix":
            return bool(parts.path)
        has_place = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    has_database = bool(re.fullmatch(r"/?\d*", parts.path))
    return parts.scheme in ("redis", "rediss") and has_place and has_database


_SECONDS = (lambda value: 0 < value <= 1e8, "Give a number of seconds above 0.")
_ATTRIBUTE = (ATTRIBUTE_NAME.fullmatch, "Name a machine attribute, such as GLIDEIN_Site.")
_RULES: dict[str, tuple[Callable[[Any], object], str]] = {
    "format": (lambda value: value == SETTINGS_FORMAT, "Upgrade dagwarden, or write format = 1."),
    "pool_attribute": _ATTRIBUTE,
    "host_attribute": _ATTRIBUTE,
    "trait_attributes": (
        lambda names: len(names) <= 16 and all(map(TRAIT_NAME.fullmatch, names)),
        'Name up to 16 machine attributes, as in ["Microarch"], of up to 64 letters each.',
    ),
    "exclude": (
        lambda globs: len(globs) <= 200 and all(map(POOL_GLOB.fullmatch, globs)),
        'Give up to 200 names of pools, with * and ? as in "MIT*", of up to 200 letters each.',
    ),
    "exclusion_seconds": _SECONDS,
    "max_exclusion_seconds": _SECONDS,
    "max_wait_seconds": (lambda value: 0 <= value <= 3600, "Give 0 to 3600 seconds."),
    "long_run_seconds": _SECONDS,
    "hook_seconds": _SECONDS,
    "stall_seconds": _SECONDS,
    "schedd_seconds": _SECONDS,
    "keep_days": (lambda value: 0 < value <= 3650, "Give a number of days above 0, up to 3650."),
    "idle_seconds": (lambda value: 0 <= value <= 1e8, "Give a number of seconds; 0 is never."),
    "threshold_failures": (lambda value: value >= 1, "Give 1 or more."),
    "threshold_share": (lambda value: 0 <= value <= 1, "Give a share from 0 to 1."),
    "max_refunds": (
        lambda value: 0 <= value <= 1000,
        "Give 0 to 1000; 0 turns second opinions and refunds off.",
    ),
    "park_seconds": (lambda value: 20 <= value <= 3600, "Give 20 to 3600 seconds."),
    "workers": (lambda value: 1 <= value <= 64, "Give 1 to 64."),
    "port": (lambda value: 0 <= value <= 65535, "Give a port, or 0 for any free one."),
    "hooks": (
        lambda names: all(map(HOOK_NAME.fullmatch, names)),
        'Name each hook as "module:function", or by its entry point.',
    ),
    "notify": (
        lambda receivers: (
            len(receivers) <= 10
            and all(
                MAIL_ADDRESS.fullmatch(each) or NOTIFY_URL.fullmatch(each) for each in receivers
            )
        ),
        'Give a mail address, an Apprise URL such as "slack://...", or a list of up to 10.',
    ),
    "redis_url": (
        _is_redis_url,
        "Write redis://USER:PASSWORD@HOST:PORT/DB, rediss://...?ssl_ca_certs=FILE or unix:///PATH.",
    ),
}


def validated(values: Mapping[str, Any], place_of: Callable[[str], str]) -> dict[str, Any]:
    checked = {}
    for name, value in values.items():
        if name not in NAMES:
            near = difflib.get_close_matches(name.lower(), NAMES, n=1)
            remedy = f"Did you mean {near[0]}?" if near else f"Use one of: {', '.join(NAMES)}."
            raise SettingsError(f'"{name}" is not a setting.', remedy, place_of(name))
        if name == "notify" and isinstance(value, str):
            value = [value] if value else []
        checked[name] = _typed(name, value, place_of(name))
        if name in _RULES and not _RULES[name][0](checked[name]):
            shown = "this" if name in SECRET_SETTINGS else repr(value)
            raise SettingsError(f"{name} cannot be {shown}.", _RULES[name][1], place_of(name))
    return checked


def _typed(name: str, value: Any, place: str) -> Any:
    kind = _TYPES[name]
    try:
        return msgspec.convert(msgspec.to_builtins(value), kind)
    except msgspec.ValidationError:
        expected = _TYPE_WORDS.get(kind) or " or ".join(map(repr, get_args(kind)))
        raise SettingsError(
            f"{name} has a bad value.", f"It should be {expected}.", place
        ) from None
    except RecursionError:
        raise SettingsError(f"{name} is nested too deeply.", "Flatten it.", place) from None
