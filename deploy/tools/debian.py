"""Unpacks Debian's packages into a private folder, with no root and no other change.

The programs come with their suite's own C library, and are pointed at it with patchelf. So any
Debian machine can run those of any suite.
"""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path


class FetchError(Exception):
    """The message is a whole sentence."""


def extract(suite: str, packages: list[str], folder: Path) -> Path:
    """Unpack the packages with all that they need, and return the root of their files."""
    root = folder / "root"
    root.mkdir(parents=True, exist_ok=True)
    for archive in _download(suite, [*packages, "patchelf"], folder / "apt"):
        _run("dpkg-deb", "-x", archive, root)
    shutil.rmtree(folder / "apt")
    return root


def loader_command(root: Path, *more_libraries: Path) -> tuple[str, str, str]:
    """What starts a program of `root` on the C library there, without changing the program."""
    loader = next(root.glob("usr/lib/*-linux-gnu*/ld-linux*.so*"))
    libraries = (root / "usr/lib", loader.parent, *more_libraries)
    return str(loader), "--library-path", ":".join(map(str, libraries))


def relink(program: Path, root: Path, *more_libraries: Path) -> None:
    loader, _, libraries = start = loader_command(root, *more_libraries)
    patchelf = (*start, root / "usr/bin/patchelf")
    _run(*patchelf, "--set-interpreter", loader, program)
    _run(*patchelf, "--force-rpath", "--set-rpath", libraries, program)


def _download(suite: str, packages: list[str], scratch: Path) -> list[Path]:
    for name in ("lists/partial", "cache/archives/partial", "none"):
        (scratch / name).mkdir(parents=True, exist_ok=True)
    (scratch / "status").touch()
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (scratch / "sources.list").write_text(f"deb [signed-by={keyring}] {_mirror()} {suite} main\n")
    # The machine's own hooks would clean the system's cache, which is not ours to touch.
    (scratch / "apt.conf").write_text(
        "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
    )
    options = {
        "Dir::Etc::sourcelist": scratch / "sources.list",
        "Dir::Etc::sourceparts": scratch / "none",
        "Dir::State::lists": scratch / "lists",
        "Dir::State::status": scratch / "status",
        "Dir::State::extended_states": scratch / "extended_states",
        "Dir::Cache": scratch / "cache",
        "Debug::NoLocking": "true",
        "APT::Sandbox::User": "root",
        "Acquire::Retries": "3",
    }
    apt = ["apt-get", "-qq", f"-c={scratch / 'apt.conf'}"]
    apt += [f"-o={name}={value}" for name, value in options.items()]
    _run(*apt, "update")
    _run(*apt, "--yes", "--download-only", "--no-install-recommends", "install", *packages)
    return sorted((scratch / "cache/archives").glob("*.deb"))


def _mirror() -> str:
    """The Debian mirror that this machine already uses."""
    listing = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    for address in listing.split():
        if address.rstrip("/").endswith("/debian"):
            return address
    raise FetchError("This machine's apt has no Debian mirror to fetch from.")


def _run(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise FetchError(f"Cannot fetch from Debian without {command[0]}.") from None
    if done.returncode:
        raise FetchError(f"Could not fetch from Debian ({' '.join(done.stderr.split())[-300:]}).")
    return done.stdout
