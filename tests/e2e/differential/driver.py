"""Guards and submits a DAG without the service: driver.py OPTIONS_AS_JSON ARGUMENTS...

Besides GuardOptions, `template` is the text for template.sub, and `hand_over_copy` gives the
guarded copy to plain condor_submit_dag.
"""

import json
import subprocess
import sys
from pathlib import Path

from dagwarden.dag.guard import prepare, submit_command
from dagwarden.dag.invocation import Invocation
from dagwarden.errors import DagwardenError
from dagwarden.state.home import Home

sys.path.append(str(Path(__file__).parents[3]))  # DAGMan would pass a PYTHONPATH on to scripts
from tests.support.guard_options import usual_options

DEFAULTS = {
    "max_refunds": 3,
    "park_seconds": 1,  # no service will tell a parked job that it has nowhere else to go
}


def main(options, arguments):
    home = Home.locate()
    home.create()
    template, hand_over_copy = options.pop("template", ""), options.pop("hand_over_copy", False)
    try:
        invocation = Invocation.parse(arguments, Path.cwd())
        guard = prepare(invocation, usual_options(home, **DEFAULTS | options))
    except DagwardenError as error:
        return str(error)
    if template:
        (guard.folder / "template.sub").write_text(template)
    print(*guard.unprotected, sep="\n", flush=True)
    plain = ["condor_submit_dag", guard.dag]
    return subprocess.call(plain if hand_over_copy else submit_command(guard, invocation))


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1]), sys.argv[2:]))
