"""DAGs that a test can steer: every node waits for a first one, which waits for the test."""

from dagwarden.demo.pool import POOL_ATTRIBUTE

WAIT = '#!/bin/sh\nuntil [ -e "$1" ]; do sleep 0.2; done\n'
WHERE = f"MachineAttr{POOL_ATTRIBUTE}0"


def write(ap, nodes, name="gated", extra=""):
    """`nodes` maps each name to its submit lines. `open_gate` lets them be submitted."""
    ap.write("wait.sh", WAIT, 0o755)
    lines = [f"JOB gate {name}-gate.sub"]
    gate = f"universe = local\nexecutable = wait.sh\narguments = {ap.work}/{name}.open\nqueue\n"
    ap.write(f"{name}-gate.sub", gate)
    for node, submit in nodes.items():
        queue = "" if "\nqueue" in submit else "queue\n"
        head = f"executable = /bin/true\njob_machine_attrs = {POOL_ATTRIBUTE}\n"
        ap.write(f"{name}-{node}.sub", f"{head}{submit}\n{queue}")
        lines += [f"JOB {node} {name}-{node}.sub", f"PARENT gate CHILD {node}"]
    return ap.write(f"{name}.dag", "\n".join([*lines, extra, ""])).name


def open_gate(ap, name="gated"):
    ap.write(f"{name}.open", "")


def waits_for(ap, file):
    """Submit lines for a job that runs until this file exists."""
    return f"executable = wait.sh\narguments = {ap.work}/{file}"


def on(pool):
    return f'requirements = {POOL_ATTRIBUTE} == "{pool}"'


def pools_used(ap, cluster):
    jobs = ap.history(f"DAGManJobId == {cluster} && JobUniverse == 5", "DAGNodeName", WHERE)
    return {job["DAGNodeName"]: job.get(WHERE) for job in jobs}
