"""The programs that check what we show and deploy: Prometheus, Chromium and systemd-analyze.

`python -m deploy.tools.checkers` unpacks from Debian those that PATH lacks, and puts a launcher
for each in .tools/checkers/bin.
"""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path

from deploy.tools import debian

SUITE = "trixie"
PACKAGES = {
    "prometheus": ["prometheus"],
    "promtool": ["promtool"],
    "chromium": ["chromium-headless-shell", "fonts-dejavu-core"],
    "systemd-analyze": ["systemd"],
}
OTHER_NAMES = {"chromium": ["chromium-browser", "chromium-headless-shell", "google-chrome"]}
FONTS = "<fontconfig><dir>{root}/usr/share/fonts</dir><cachedir>{root}/var/fonts</cachedir>{more}"
FAMILIES = {
    "sans-serif": "DejaVu Sans",
    "system-ui": "DejaVu Sans",
    "monospace": "DejaVu Sans Mono",
}


def program(name: str) -> str:
    found = _find(name)
    assert found, f"{name} is not on PATH. Install it, or run: make checkers"
    return found


def provide(folder: Path) -> None:
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(folder / "bin")])
    if not (missing := [name for name in PACKAGES if not _find(name, path)]):
        return
    print(f"Fetching {', '.join(missing)} from Debian into {folder}", file=sys.stderr)
    packages = [package for name in missing for package in PACKAGES[name]]
    try:
        root = debian.extract(SUITE, packages, folder)
        for name in missing:
            _write_launcher(folder / "bin" / name, _command(name, root))
    except debian.FetchError as error:
        sys.exit(f"{error} The tests need these on PATH: {', '.join(missing)}.")


def _find(name: str, path: str | None = None) -> str | None:
    names = [name, *OTHER_NAMES.get(name, [])]
    return next(filter(None, (shutil.which(each, path=path) for each in names)), None)


def _command(name: str, root: Path) -> list[str]:
    if name == "chromium":
        return _chromium(root)
    private = root.glob("usr/lib/*/systemd")
    units = f"SYSTEMD_UNIT_PATH={root}/usr/lib/systemd/system:{root}/usr/lib/systemd/user"
    settings = ["env", units] if name == "systemd-analyze" else []
    return [*settings, *debian.loader_command(root, *private), str(root / "usr/bin" / name)]


def _chromium(root: Path) -> list[str]:
    """It starts its other processes from its own file, so that file has to name the loader."""
    browser = root / "usr/lib/chromium/chromium-headless-shell"
    debian.relink(browser, root)
    *_, libraries = debian.loader_command(root, *root.glob("usr/lib/*/pulseaudio"))
    aliases = "".join(
        f"<alias><family>{generic}</family><prefer><family>{font}</family></prefer></alias>"
        for generic, font in FAMILIES.items()
    )
    fonts = root / "fonts.conf"
    fonts.write_text(FONTS.format(root=root, more=aliases) + "</fontconfig>\n")
    return ["env", f"FONTCONFIG_FILE={fonts}", f"LD_LIBRARY_PATH={libraries}", str(browser)]


def _write_launcher(path: Path, command: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)


if __name__ == "__main__":
    provide(Path(".tools/checkers").resolve())
