"""The script that resumes a DAGMan on its last copy, if the wrapper can no longer write one.

The user's own files will not do: their nodes log has POST events and retries that they lack, and
DAGMan would abort with no node done.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from dagwarden.dag.guard.resume import BROUGHT_IN
from dagwarden.dag.layout import RESTARTS, Manifest
from dagwarden.files import replace_file

# DAGMan writes its rescue file beside the copy, which therefore moves to where it can.
# Without its RETRY lines, a rescue file leaves each node the user's own number.
SCRIPT = """\
#!/bin/sh
copies={copies} name={name} dag={dag}
work=$(mktemp -d) && cp -RP "$copies/." "$work" && chmod -R u+w "$work" || work=$copies
env {settings} {command} &
dagman=$!
for signal in USR1 TERM QUIT INT HUP; do trap "kill -$signal $dagman; told=1" $signal; done
while wait $dagman; status=$?; [ "$told" ]; do told=; done
for rescue in "$work/$name"*.rescue[0-9][0-9][0-9]; do
    [ -f "$rescue" ] && ! grep -qxF {brought_in} "$rescue" &&
        grep -av '^RETRY ' "$rescue" >"$dag${{rescue#"$work/$name"}}"
done
[ -f "$work/$name.metrics" ] && cp "$work/$name.metrics" "$dag.metrics"
[ "$work" = "$copies" ] || rm -rf "$work"
exit $status
"""


def path_of(manifest: Manifest) -> Path:
    return Path(manifest.folder, RESTARTS, os.environ.get("CONDOR_ID", "unknown"))


def write(
    path: Path, command: Sequence[str], settings: Mapping[str, str], copy: Path, dag: Path
) -> None:
    words = ('"$work/$name"' if word == str(copy) else shlex.quote(word) for word in command)
    script = SCRIPT.format(
        copies=shlex.quote(str(copy.parent)),
        name=shlex.quote(copy.name),
        dag=shlex.quote(str(dag)),
        settings=shlex.join(f"{name}={value}" for name, value in settings.items()),
        command=" ".join(words),
        brought_in=shlex.quote(BROUGHT_IN.decode().strip()),
    )
    path.parent.mkdir(exist_ok=True)
    replace_file(path, script)
