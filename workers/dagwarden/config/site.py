"""The site's say: its settings file, which a macro of HTCondor's names, and where its schedd is."""

from __future__ import annotations

import socket
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from dagwarden.condor import tools
from dagwarden.config.file import SettingsFile
from dagwarden.config.settings import Settings, validated
from dagwarden.errors import ServiceError, SettingsError

MACRO = "DAGWARDEN_SITE_SETTINGS"
OF_THE_SITE = ("enabled", "limits")  # no other file has these
LIMITED = ("max_refunds", "workers", "page")


@dataclass(frozen=True)
class Site:
    defaults: SettingsFile | None = None
    limits: dict[str, Any] = field(default_factory=dict)  # the highest value of each setting
    ban: str | None = None  # why nothing of ours may run
    remote_schedd: str | None = None

    @classmethod
    def find(cls, environment: tools.Environment | None = None) -> Self:
        environment = environment or tools.condor_environment()
        macros = f"$(SCHEDD_HOST)|$(FULL_HOSTNAME)|$({MACRO})"
        if not (values := tools.setting(environment, macros, "-macro")):
            return cls()  # there is no HTCondor here
        schedd, machine, path = values.split("|", 2)
        if remote := None if _is_here(schedd, machine) else schedd:
            return replace(cls._read(path), remote_schedd=remote)
        # The schedd has the last word, since a user can change what their own tools see.
        return cls._read(tools.daemon_setting(environment, MACRO, "-schedd") or path)

    @classmethod
    def _read(cls, path: str) -> Self:
        """A file that we cannot follow may be meant to forbid us, so then we keep out."""
        try:
            return cls._of(SettingsFile.read(Path(path))) if path else cls()
        except OSError as error:
            fault = f"{path}: {error.strerror}. Check {MACRO}, and the file's permissions."
        except SettingsError as error:
            fault = str(error)
        return cls(ban=f"dagwarden is off until the admin mends the site's settings. {fault}")

    @classmethod
    def _of(cls, file: SettingsFile) -> Self:
        values = dict(file.values)
        enabled, limits = values.pop("enabled", True), values.pop("limits", {})
        if enabled is False:
            return cls(ban=f"{file.place_of('enabled')}: This site has turned dagwarden off.")
        if enabled is not True:
            remedy = "Write true or false."
            raise SettingsError("enabled has a bad value.", remedy, file.place_of("enabled"))
        if not isinstance(limits, dict) or limits.keys() - LIMITED:
            remedy = f"Make it a table of any of: {', '.join(LIMITED)}."
            raise SettingsError("limits has a bad value.", remedy, file.place_of("limits"))
        return cls(
            replace(file, values=validated(values, file.place_of)),
            validated(limits, lambda name: file.place_of(name, "limits")),
        )

    @property
    def obstacle(self) -> str | None:
        """Why no work can be protected from here."""
        if self.ban or not self.remote_schedd:
            return self.ban
        return (
            f"The schedd is remote (SCHEDD_HOST is {self.remote_schedd}), "
            "and dagwarden works only on the schedd's own machine."
        )

    def limit(self, settings: Settings) -> Settings:
        within = {name: min(getattr(settings, name), most) for name, most in self.limits.items()}
        return replace(settings, **within)

    def admit_service(self, settings: Settings) -> Settings:
        if self.ban:
            raise ServiceError(self.ban, "No service may run here.")
        return self.limit(settings)


def _is_here(schedd: str, machine: str) -> bool:
    """`schedd` is [NAME@]HOST[:PORT], and the host may be an alias or an address."""
    with suppress(OSError, ValueError):
        host = urlsplit("//" + schedd.rpartition("@")[2].strip("<>")).hostname
        if not host or f"{machine.lower()}.".startswith(f"{host}."):
            return True
        for family, kind, *_, address in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM):
            with suppress(OSError), socket.socket(family, kind) as trial:
                trial.bind(address)  # only an address of this machine's allows it
                return True
    return False
