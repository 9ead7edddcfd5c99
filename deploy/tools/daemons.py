"""`python -m deploy.tools.daemons VERSION` puts that HTCondor, and Redis, in .tools/VERSION/bin.

Debian 12 has no `condor` package, and conda-forge has no daemons. Where nothing can be fetched,
the daemons on PATH serve if they have that version.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

from deploy.tools import debian

SUITES = {"25": "forky", "23": "trixie"}
PROGRAMS = ("usr/*bin/condor_*", "usr/bin/redis-*", "usr/libexec/condor/condor_*")


def unpack(version: str, folder: Path) -> None:
    root = debian.extract(SUITES[version], ["condor", "redis-server"], folder)
    links = folder / "bin.new"  # so that a run that was cut short does not count
    shutil.rmtree(links, ignore_errors=True)
    links.mkdir()
    for program in (path for each in PROGRAMS for path in root.glob(each) if path.is_file()):
        with program.open("rb") as file:
            is_elf = file.read(4) == b"\x7fELF"
        if is_elf and not program.is_symlink():
            debian.relink(program, root, root / "usr/lib/condor")
        if program.parent.name != "condor":
            (links / program.name).symlink_to(program)
    links.rename(folder / "bin")


def is_on_path(version: str) -> bool:
    has_redis = shutil.which("redis-server") or shutil.which("valkey-server")
    if not (has_redis and shutil.which("condor_master")):
        return False
    return subprocess.check_output(["condor_version"], text=True).split()[1].startswith(version)


def main(version: str) -> None:
    folder = Path(".tools", version).resolve()
    if (folder / "bin").exists():
        return
    try:
        print(f"Fetching HTCondor {version} and Redis from Debian into {folder}", file=sys.stderr)
        unpack(version, folder)
    except debian.FetchError as error:
        if not is_on_path(version):
            sys.exit(f"{error} Put HTCondor {version}'s daemons, and Redis 7 or Valkey, on PATH.")


if __name__ == "__main__":
    main(sys.argv[1])
