"""Unpacks Debian's HTCondor and Redis into a private folder, with no root and no other change.

Debian 12 has no `condor` package and conda-forge has no daemons, so the programs come from
Debian 13 together with its C library, and are pointed at that library with patchelf.

Run as `python -m dagwarden.demo.toolchain FOLDER`; the programs land in FOLDER/bin.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from dagwarden.errors import ServiceError

SUITE = "trixie"
CONDOR_PROGRAMS = ("condor_master", "condor_schedd", "condor_startd", "condor_submit_dag")
REDIS_PROGRAMS = ("redis-server", "valkey-server")
INSTALL_HINT = (
    "Install HTCondor with its daemons, and Redis 7 or Valkey, and put them on PATH "
    "(Debian 13: apt install condor redis-server; elsewhere see https://htcondor.org/downloads)."
)


def missing_packages(path: str | None = None) -> list[str]:
    """The Debian packages whose programs are not on the search path."""
    missing = []
    if not all(shutil.which(program, path=path) for program in CONDOR_PROGRAMS):
        missing.append("condor")
    if not any(shutil.which(program, path=path) for program in REDIS_PROGRAMS):
        missing.append("redis-server")
    return missing


def provide(folder: Path) -> str:
    """Return a search path that has the daemons, unpacking into `folder` those that PATH lacks."""
    folder = folder.resolve()
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(folder / "bin")])
    if packages := missing_packages(path):
        print(f"Fetching {' and '.join(packages)} from Debian into {folder}", file=sys.stderr)
        unpack(packages, folder)
    return path


def unpack(packages: list[str], folder: Path) -> None:
    root = extract(packages, folder)
    for program in _programs(root):
        with program.open("rb") as file:
            is_elf = file.read(4) == b"\x7fELF"
        if is_elf and not program.is_symlink():
            relink(program, root, root / "usr/lib/condor")
    _expose(root, folder / "bin")


def extract(packages: list[str], folder: Path) -> Path:
    """Unpack the packages with all that they need, and return the root of their files."""
    root = folder / "root"
    root.mkdir(parents=True, exist_ok=True)
    for archive in _download([*packages, "patchelf"], folder / "apt"):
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


def _download(packages: list[str], scratch: Path) -> list[Path]:
    for name in ("lists/partial", "cache/archives/partial", "none"):
        (scratch / name).mkdir(parents=True, exist_ok=True)
    (scratch / "status").touch()
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (scratch / "sources.list").write_text(f"deb [signed-by={keyring}] {_mirror()} {SUITE} main\n")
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
    raise ServiceError("This machine's apt has no Debian mirror to fetch from.", INSTALL_HINT)


def _programs(root: Path) -> Iterator[Path]:
    for pattern in ("usr/*bin/condor_*", "usr/bin/redis-*", "usr/libexec/condor/condor_*"):
        yield from (path for path in root.glob(pattern) if path.is_file())


def _expose(root: Path, bin_folder: Path) -> None:
    bin_folder.mkdir(exist_ok=True)
    for program in _programs(root):
        link = bin_folder / program.name
        if program.parent.name != "condor" and not link.is_symlink():
            link.symlink_to(program)


def _run(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise ServiceError(
            f"Cannot fetch from Debian without {command[0]}.", INSTALL_HINT
        ) from None
    if done.returncode:
        detail = " ".join(done.stderr.split())[-300:]
        raise ServiceError(f"Could not fetch from Debian ({detail}).", INSTALL_HINT)
    return done.stdout


if __name__ == "__main__":
    try:
        provide(Path(sys.argv[1]))
    except ServiceError as error:
        sys.exit(str(error))
