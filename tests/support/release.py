"""The released dagwarden, unpacked from the repository's history and run with this Python."""

import os
import subprocess
import sys
from pathlib import Path

COMMIT = "bcbfd37"
REPOSITORY = Path(__file__).parents[2]
SOURCES = ("workers", "shims")


class Release:
    def __init__(self, folder):
        self.folder = folder
        self.python_path = os.pathsep.join(str(folder / name) for name in SOURCES)
        command = ["git", "-C", REPOSITORY, "archive", COMMIT, *SOURCES]
        archive = subprocess.run(command, capture_output=True, check=False)
        assert not archive.returncode, (
            f"{archive.stderr.decode()}To get commit {COMMIT}, run `git fetch --unshallow`."
        )
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)

    def dagwarden(self, ap, *arguments):
        environment = {"PYTHONPATH": self.python_path}
        return ap.run(sys.executable, "-P", "-m", "dagwarden", *arguments, env=environment)

    def serves(self, ap):
        """A service is always started by its `revive` script, which sets its whole environment."""
        (revive,) = ap.home.glob("*/revive")
        return self.python_path in revive.read_text()

    def wrote(self, guard_folder):
        """Whether the guard folder's copy of the wrapper and the shims is this release's."""
        copied = _modules(guard_folder / "lib", "dagwarden/dag", "dagwarden_shim")
        ours = _modules(self.folder / "workers", "dagwarden/dag")
        ours |= _modules(self.folder / "shims", "dagwarden_shim")
        return "dagwarden_shim/post.py" in copied and copied.items() <= ours.items()


def _modules(root, *packages):
    files = (file for package in packages for file in (root / package).rglob("[!_]*.py"))
    return {str(file.relative_to(root)): file.read_bytes() for file in files}
