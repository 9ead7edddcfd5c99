"""The programs in a guard folder. They are copies, so an upgrade cannot change a running DAG."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

import dagwarden_shim
from dagwarden.dag.guard import job_rules
from dagwarden.dag.guard.quoting import command_words
from dagwarden.dag.layout import LAUNCHER, LIBRARY, USE_DAG_DIR_TOOLS, Manifest, Scope
from dagwarden.dag.parse.settings import DagmanSettings
from dagwarden.files import replace_file

PACKAGE = Path(__file__).parents[2]
SHIMS = Path(dagwarden_shim.__file__).parent
START = """\
import os, pathlib, sys
sys.path.insert(0, {library!a})
try:
    from dagwarden.dag.runtime.wrapper import Manifest, main
    manifest = Manifest.load(pathlib.Path({folder!a}))
except Exception as error:
    print("dagwarden: DAGMan runs unguarded:", error, file=sys.stderr, flush=True)
    os.execv({dagman!a}, [{dagman!a}, *sys.argv[3:], "-dagman", {dagman!a}])
main(manifest, sys.argv[1:])
"""
# DAGMan runs without -usedagdir, so it would not pass the flag on when it sets up a sub-DAG.
KEEP_USE_DAG_DIR = """\
#!/bin/sh
while [ "${PATH%%:*}" = "${0%/*}" ]; do PATH=${PATH#*:}; done
[ "$1 $2" = "-no_submit -update_submit" ] && set -- -UseDagDir "$@"
exec condor_submit_dag "$@"
"""


def install_library(manifest: Manifest) -> None:
    """All that a starting DAGMan needs to guard itself, which is standard-library code only."""
    library = Path(manifest.folder) / LIBRARY
    modules = [PACKAGE / name for name in ("errors.py", "files.py", "parking.py")]
    modules += (PACKAGE / "dag").rglob("[!_]*.py")
    copies = {library / "dagwarden" / path.relative_to(PACKAGE): path for path in modules}
    copies |= {library / SHIMS.name / name: SHIMS / name for name in ("post.py", "submit.py")}
    for copy, original in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy)
        (copy.parent / "__init__.py").touch()  # empty: ours import what the wrapper does without
    start = START.format(library=str(library), folder=manifest.folder, dagman=manifest.dagman)
    replace_file(library / "start.py", start)
    _write_launcher(Path(manifest.folder) / LAUNCHER, manifest, "root", "")
    if manifest.use_dag_dir:
        tool = Path(manifest.folder) / USE_DAG_DIR_TOOLS / "condor_submit_dag"
        tool.parent.mkdir()
        replace_file(tool, KEEP_USE_DAG_DIR, mode=0o755)


def install_shims(manifest: Manifest, scope: Scope) -> None:
    shims = Path(manifest.folder) / LIBRARY / SHIMS.name
    constants = [
        manifest.key,
        scope.name,
        manifest.spool,
        manifest.endpoint,
        str(scope.refund_files),
    ]
    _write_stub(scope.post, shims, "post", constants)
    _write_stub(scope.submit, shims, "submit", [manifest.folder, scope.name, str(scope.job_rules)])
    _write_launcher(scope.subdag_launcher, manifest, "subdag", scope.name)
    replace_file(scope.job_rules, job_rules.submit_lines(manifest, scope))


def filter_command(manifest: Manifest, scope: Scope) -> bytes:
    """Takes a node's name, its submit file and, if any, a file to go first. All percent-encoded."""
    return command_words(manifest.python, "-IS", scope.submit, arguments=b"$@")


def install_config(manifest: Manifest, scope: Scope, settings: DagmanSettings) -> None:
    # condor_submit does not read the DAG's configuration, so it gets the clause another way.
    clauses = {} if manifest.observe else job_rules.site_clauses(settings.site)
    command = [manifest.python, "-IS", str(scope.submit), "--run"]
    command.append(settings.values["DAGMAN_CONDOR_SUBMIT_EXE"])
    command += [f"_CONDOR_{name}={clause}" for name, clause in clauses.items()]
    script = f'#!/bin/sh\nexec {shlex.join(command)} -- "$@"\n'
    replace_file(scope.condor_submit, script, mode=0o755)
    replace_file(scope.config, job_rules.dagman_config(manifest, scope, settings))


def _write_stub(path: Path, library: Path, module: str, constants: list[str]) -> None:
    """Python compiles a script at each run, but a module only once."""
    lines = [
        "import sys",
        f"sys.path.insert(0, {str(library)!a})",
        f"from {module} import main",
        f"main({constants!a} + sys.argv[1:])",
    ]
    replace_file(path, "\n".join(lines) + "\n")


def _write_launcher(path: Path, manifest: Manifest, role: str, parent: str) -> None:
    start = str(Path(manifest.folder) / LIBRARY / "start.py")
    wrapper = shlex.join([manifest.python, "-IS", start, role, parent])
    dagman = shlex.quote(manifest.dagman)
    lines = [
        "#!/bin/sh",
        f"[ -x {shlex.quote(manifest.python)} ] && [ -r {shlex.quote(start)} ] &&",
        f'    exec {wrapper} "$@"',
        f'exec {dagman} "$@" -dagman {dagman}',
    ]
    replace_file(path, "\n".join(lines) + "\n", mode=0o755)
