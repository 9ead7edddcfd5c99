"""One DAG's folder on a real pool. Its jobs and scripts write their arguments to a trace."""

import json
import re
import socket
import sys
import uuid
from collections import Counter
from pathlib import Path

from dagwarden.state.home import Home
from tests.support.access_point import cluster_in
from tests.support.waiting import wait_until

DRIVER = Path(__file__).with_name("driver.py")
QUICK = "DAGMAN_USER_LOG_SCAN_INTERVAL = 1\nDAGMAN_MAX_SUBMIT_ATTEMPTS = 1\n"

# act LABEL ENDINGS WORDS...: the n-th call with a label ends in the n-th way, or else the last.
# An ending is an exit code, the name of a signal, or `gate`, which waits for the file LABEL.open.
# A job that runs again ends as it did before, and is noted apart from the trace.
ACT = """\
#!/bin/sh
root=$(cd "$(dirname "$0")" && pwd) label=$1 endings=$2
shift 2
job=$(grep -s '^GlobalJobId' "$_CONDOR_JOB_AD" | tr -dc 0-9.#)
if [ "${label%%:*}" = job ] && [ "$job" ] && ending=$(grep -sF "$job " "$root.jobs"); then
    echo "$job" >> "$root.reruns"
    ending=${ending##* }
else
    echo "$label .${PWD#"$root"} $*" >> "$root/trace"
    ending=$(echo "$endings," | cut -d, -f"$(grep -acF "$label ." "$root/trace")")
    [ "${label%%:*}" = job ] && [ "$job" ] && echo "$job $ending" >> "$root.jobs"
fi
case ${ending:=${endings##*,}} in
    gate) until [ -e "$root/$label.open" ]; do sleep 0.2; done; exit "$(cat "$root/$label.open")" ;;
    [A-Z]*) kill -"$ending" $$ ;;
    *) echo "$label out"; echo "$label err" >&2; exit "$ending" ;;
esac
"""
JOB = "executable = $(up:.)/act\narguments = job:$(JOB) $(end:0) $(words)\n"


class Workspace:
    def __init__(self, access_point, name, files):
        self.access_point = access_point
        self.folder = access_point.work / name
        self.key, self.python = uuid.uuid4().hex, sys.executable
        self.write({"act": ACT, "job.sub": JOB + "queue\n", **files})

    def write(self, files):
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
            if text.startswith("#!"):
                path.chmod(0o755)

    def run(self, *command, check=True):
        return self.access_point.run(*command, cwd=self.folder, check=check)

    def guard(self, *arguments, check=True, **options):
        options = json.dumps({"key": self.key, **options})
        packages = [f"PYTHONPATH={':'.join(sys.path)}"] * (self.python != sys.executable)
        return self.run("env", *packages, self.python, DRIVER, options, *arguments, check=check)

    def submit(self, *arguments, **options):
        return cluster_in(self.guard(*arguments, **options).stdout)

    def submit_plain(self, *arguments):
        return cluster_in(self.run("condor_submit_dag", *arguments).stdout)

    def hold(self, cluster):
        self.run("condor_hold", cluster)
        wait_until(lambda: "EXITING WITH STATUS" in (self.folder / "x.dag.dagman.out").read_text())

    def hold_and_release(self, cluster, meanwhile=lambda: None):
        """Returns what `meanwhile` does, once a new DAGMan has recovered."""
        self.hold(cluster)
        seen = meanwhile()
        self.run("condor_release", cluster)
        wait_until(lambda: "done with RECOVERY" in (self.folder / "x.dag.dagman.out").read_text())
        return seen

    def trace(self, prefix=""):
        path = self.folder / "trace"
        lines = path.read_text().splitlines() if path.exists() else []
        return [line.rstrip() for line in lines if line.startswith(prefix)]

    def reruns(self):
        """How often each job that ran again did so."""
        path = Path(f"{self.folder}.reruns")
        return Counter(path.read_text().split() if path.exists() else [])

    def calls(self, label):
        return len(self.trace(f"{label} "))

    def open_gate(self, label, code=0):
        self.write({"gate": str(code)})
        (self.folder / "gate").replace(self.folder / f"{label}.open")

    def statements(self, name):
        """A rescue or save file without its comments, save for the list of failed nodes."""
        lines = (self.folder / name).read_text().splitlines()
        return [line for line in lines if re.match(r"[^#]|#.*<ENDLIST>", line)]

    def records(self, kind):
        spooled = home_of(self.access_point).spool.glob(f"{self.key}.*.json")
        records = [json.loads(text) for path in spooled if (text := path.read_text())]
        return [record for record in records if record["type"] == kind]


def home_of(access_point):
    return Home(access_point.home, socket.gethostname())


def exit_codes(access_point):
    """Waits until the queue is empty. Returns how each job ended, by its cluster id."""
    wait_until(lambda: not access_point.queue("true", "ClusterId"), 400, every=1)
    ads = access_point.history("true", "ClusterId", "ExitCode")
    return {ad["ClusterId"]: ad.get("ExitCode") for ad in ads}
