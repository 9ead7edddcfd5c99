"""Settings: the defaults, then the user's dagwarden.toml, the one beside the DAG, and flags."""

from __future__ import annotations

import dataclasses
import difflib
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from dagwarden.errors import SettingsError
from dagwarden.home import SETTINGS_FILE, Home
from dagwarden.policy.settings import PolicySettings

SETTINGS_FORMAT = 1
ATTRIBUTE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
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
    # For the service
    redis_url: str | None = dataclasses.field(default=None, repr=False)  # may hold a password
    workers: int = 2
    port: int = 0
    schedd_seconds: float = 20.0
    keep_days: float = 7.0
    idle_seconds: float = 600.0  # with no work, after which the service exits; 0 is never


NAMES = tuple(field.name for field in dataclasses.fields(Settings))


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
    "exclude": (
        lambda globs: len(globs) <= 200 and all(map(POOL_GLOB.fullmatch, globs)),
        'Give up to 200 names of pools, with * and ? as in "MIT*", of up to 200 letters each.',
    ),
    "exclusion_seconds": _SECONDS,
    "max_exclusion_seconds": _SECONDS,
    "max_wait_seconds": (lambda value: 0 <= value <= 3600, "Give 0 to 3600 seconds."),
    "long_run_seconds": _SECONDS,
    "hook_seconds": _SECONDS,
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


def load_settings(
    home: Home, dag: Path | None = None, flags: Mapping[str, Any] | None = None
) -> Settings:
    given = {name: value for name, value in (flags or {}).items() if value is not None}
    layers = [*map(_read_file, _files(home, dag)), _validated(given, _flag)]
    values = {name: value for layer in layers for name, value in layer.items()}
    globs = (glob for layer in layers for glob in layer.get("exclude", ()))
    values["exclude"] = tuple(dict.fromkeys(globs))
    settings = Settings(**values)
    _refuse_contradictions(settings)
    return settings


def origin_of(name: str, home: Home, dag: Path | None) -> tuple[Path | None, str]:
    """The file whose value of this setting holds, and the place in it."""
    for path in reversed(_files(home, dag)):
        if name in _read_file(path):
            return path, _place_of(name, path.read_text("utf-8-sig"), path)
    return None, SETTINGS_FILE


def _files(home: Home, dag: Path | None) -> list[Path]:
    return [home.settings] + ([dag.parent / SETTINGS_FILE] if dag else [])


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _read_file(path: Path) -> dict[str, Any]:
    try:
        text = path.read_bytes().decode("utf-8-sig")
        values = tomllib.loads(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        problem = f"Cannot read the settings ({error.strerror})."
        raise SettingsError(problem, "Check the file's permissions.", str(path)) from None
    except UnicodeDecodeError:
        raise SettingsError("This is not UTF-8 text.", "Save it as UTF-8.", str(path)) from None
    except tomllib.TOMLDecodeError as error:
        remedy = 'Write each setting as name = value, with text in "quotes".'
        raise SettingsError(f"This is not valid TOML: {error}.", remedy, str(path)) from None
    values = _validated(values, lambda name: _place_of(name, text, path))
    if _holds_password(values.get("redis_url")) and path.stat().st_mode & 0o077:
        raise SettingsError(
            "redis_url holds a password, and others can open this file.",
            f"Run: chmod 600 {path}",
            _place_of("redis_url", text, path),
        )
    return values


def _holds_password(url: str | None) -> bool:
    parts = urlsplit(url or "")
    return bool(parts.password) or "password" in parse_qs(parts.query)


def _place_of(name: str, text: str, path: Path) -> str:
    found = re.search(rf"""^[ \t\["']*{re.escape(name)}(?!\w)""", text, re.MULTILINE)
    line = text.count("\n", 0, found.start()) + 1 if found else None
    return f"{path}:{line}" if line else str(path)


def _validated(values: Mapping[str, Any], place_of: Callable[[str], str]) -> dict[str, Any]:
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
    # Loaded here so that the service, which gets checked values, never pays for pydantic.
    from typing import get_type_hints

    from pydantic import TypeAdapter, ValidationError
    from pydantic_core import to_json

    try:
        adapter: TypeAdapter[Any] = TypeAdapter(get_type_hints(Settings)[name])
        return adapter.validate_json(to_json(value), strict=True)
    except ValidationError as error:
        expected = error.errors()[0]["msg"].replace("Input", "It")
        raise SettingsError(f"{name} has a bad value.", f"{expected}.", place) from None


def _refuse_contradictions(settings: Settings) -> None:
    for kind in ("exit", "hold"):
        jobs, pools = (f"{whose}_fault_{kind}_codes" for whose in ("job", "pool"))
        if both := set(getattr(settings, jobs)) & set(getattr(settings, pools)):
            problem = f"{min(both)} is in both {jobs} and {pools}."
            raise SettingsError(problem, "Take it out of one.", SETTINGS_FILE)
