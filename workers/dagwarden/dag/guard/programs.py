"""The programs in a guard folder. They are copies, so an upgrade cannot change a running DAG."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path

import dagwarden_shim
from dagwarden.dag.guard import dagman_jobs, job_rules
from dagwarden.dag.guard.quoting import check_path, command_words
from dagwarden.dag.layout import (
    LAUNCHER,
    LIBRARY,
    RESTARTS,
    USE_DAG_DIR_TOOLS,
    Manifest,
    Scope,
    running_mark,
)
from dagwarden.dag.parse.settings import DagmanSettings, run_tool
from dagwarden.errors import DagError
from dagwarden.files import replace_file
from dagwarden.job.submit_lines import site_clauses
from dagwarden_shim.post import PRE_FAILED

PACKAGE = Path(__file__).parents[2]
SHIMS = Path(dagwarden_shim.__file__).parent
SHIM_FILES = ("post.py", "script.sh", "filter.awk")
AWK = shutil.which("awk", path=os.defpath) or "awk"  # the system's, which no one will remove
REMOVED = -1002  # DAGMan's result for a job that was removed
NEEDED_MODULES = "fcntl, hashlib, json, select, subprocess, zlib"
# Without arguments it only shows that the wrapper can start.
START = """\
import pathlib, sys
sys.path.insert(0, {library!a})
from dagwarden.dag.runtime.wrapper import Manifest, main
manifest = Manifest.load(pathlib.Path({folder!a}))
if sys.argv[1:]:
    main(manifest, sys.argv[1:])
"""
LAUNCH = """\
#!/bin/sh
{start} 2>/dev/null && exec {start} {role} "$@"
{resume}
exec {dagman} "$@" -dagman {dagman}
"""
RESUME = """\
echo "dagwarden: its Python or its files are gone, so DAGMan runs without the wrapper" >&2
[ -f {restarts}/"$CONDOR_ID" ] && exec /bin/sh {restarts}/"$CONDOR_ID"\
"""
# Without our variables, or HTCondor would take the service for DAGMan's child, and end it.
WAKE = "exec >/dev/null 2>&1 </dev/null; : >{mark} && /usr/bin/env -i /bin/sh {revive} &"
# Where DAGMan runs condor_submit, which reads no pipes by name.
CONDOR_SUBMIT = """\
#!/bin/sh
set -f
for word; do
    shift
    case $word in */filter.awk*" |")
        copy=$(mktemp) && ${{word% |}} >"$copy" && exec 9<"$copy" && rm "$copy" || exit
        word=/proc/self/fd/9
        {exports}
    esac
    set -- "$@" "$word"
done
exec {condor_submit} "$@"
"""
# DAGMan runs without -usedagdir, so it would not pass the flag on when it sets up a sub-DAG.
KEEP_USE_DAG_DIR = """\
#!/bin/sh
while [ "${PATH%%:*}" = "${0%/*}" ]; do PATH=${PATH#*:}; done
[ "$1 $2" = "-no_submit -update_submit" ] && set -- -UseDagDir "$@"
exec condor_submit_dag "$@"
"""


def python() -> Path:
    """The real interpreter, which outlives the virtual environment. DAGMan gives it no settings."""
    path = Path(sys.executable).resolve()
    remedy = "Install dagwarden with another Python, such as the system's or conda's."
    check_path(path, remedy)
    if run_tool(str(path), "-IS", "-c", f"import {NEEDED_MODULES}", env={}) is None:
        problem = "This Python starts only with your environment, such as LD_LIBRARY_PATH."
        raise DagError(problem, remedy, str(path))
    return path


def install_library(manifest: Manifest) -> None:
    """All that a starting DAGMan needs to guard itself, which is standard-library code only."""
    library = Path(manifest.folder) / LIBRARY
    modules = [PACKAGE / name for name in ("errors.py", "files.py", "model.py")]
    modules += (path for name in ("dag", "job") for path in (PACKAGE / name).rglob("[!_]*.py"))
    copies = {library / "dagwarden" / path.relative_to(PACKAGE): path for path in modules}
    copies |= {library / SHIMS.name / name: SHIMS / name for name in SHIM_FILES}
    for copy, original in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy)
        (copy.parent / "__init__.py").touch()  # empty: ours import what the wrapper does without
    start = START.format(library=str(library), folder=manifest.folder)
    replace_file(library / "start.py", start)
    _write_launcher(Path(manifest.folder) / LAUNCHER, manifest, "root", "")
    tool = Path(manifest.folder) / USE_DAG_DIR_TOOLS / "condor_submit_dag"
    tool.parent.mkdir()
    replace_file(tool, KEEP_USE_DAG_DIR, mode=0o755)


def install_shims(manifest: Manifest, scope: Scope) -> None:
    shims = Path(manifest.folder) / LIBRARY / SHIMS.name
    constants = [manifest.key, scope.name, manifest.spool, manifest.endpoint]
    # Python compiles a script at each run, but a module only once.
    stub = f"import sys\nsys.path.insert(0, {str(shims)!a})\nfrom post import main\n"
    replace_file(scope.post, f"{stub}main({constants!a} + sys.argv[1:])\n")
    shim = shlex.join([manifest.python, "-IS", str(scope.post)])
    final = ",".join(map(str, ["", REMOVED, PRE_FAILED, *manifest.job_fault_exit_codes, ""]))
    head = f"failed_pre={shlex.quote(str(scope.failed_pre))} final_results={final}\n"
    head += f'shim() {{ exec {shim} "$@"; }}\n'
    replace_file(scope.script_sh, head + (shims / "script.sh").read_text())
    places = f'FOLDER = "{manifest.folder}"; SCOPE = "{scope.name}"; RULES = "{scope.job_rules}"'
    mark = running_mark(Path(manifest.spool), manifest.key)
    wake = WAKE.format(mark=shlex.quote(str(mark)), revive=shlex.quote(manifest.revive))
    head = f"BEGIN {{ {places}; MARK = {_awk_string(mark)}; WAKE = {_awk_string(wake)} }}\n"
    replace_file(scope.filter, head + (shims / "filter.awk").read_text())
    _write_launcher(scope.subdag_launcher, manifest, "subdag", scope.name)
    _write_launcher(scope.job_launcher, manifest, "job", scope.name)
    replace_file(scope.job_rules, job_rules.submit_lines(manifest, scope))


def _awk_string(text: str | Path) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def filter_command(scope: Scope) -> bytes:
    return command_words(AWK, "-f", scope.filter, arguments=b"$@")


def install_config(manifest: Manifest, scope: Scope, settings: DagmanSettings) -> None:
    # condor_submit does not read the DAG's configuration, so it gets the clause another way.
    clauses = {} if manifest.observe else site_clauses(settings.site)
    script = CONDOR_SUBMIT.format(
        exports="; ".join(f"export _CONDOR_{name}={shlex.quote(v)}" for name, v in clauses.items()),
        condor_submit=shlex.quote(settings.values["DAGMAN_CONDOR_SUBMIT_EXE"]),
    )
    replace_file(scope.condor_submit, script, mode=0o755)
    replace_file(scope.config, job_rules.dagman_config(manifest, scope, settings))


def _write_launcher(path: Path, manifest: Manifest, role: str, parent: str) -> None:
    folder = Path(manifest.folder)
    script = (dagman_jobs.LAUNCH if role == "job" else LAUNCH).format(
        start=shlex.join([manifest.python, "-IS", str(folder / LIBRARY / "start.py")]),
        role=shlex.join([role, parent]),
        resume=RESUME.format(restarts=shlex.quote(str(folder / RESTARTS))),
        dagman=shlex.quote(manifest.dagman),
    )
    replace_file(path, script, mode=0o755)
