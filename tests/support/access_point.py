"""A user's view of a real pool: a folder to work in, HTCondor's tools, and dagwarden."""

import json
import re
import sys
from pathlib import Path

from tests.support.waiting import wait_until

DAGWARDEN = Path(sys.executable).with_name("dagwarden")


class AccessPoint:
    def __init__(self, pool, folder):
        self.pool = pool
        self.work = folder / "work"
        self.home = folder / "home"
        self.work.mkdir(parents=True)
        self.home.mkdir()

    def write(self, name, text, mode=None):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if mode:
            path.chmod(mode)
        return path

    def configure(self, text):
        (self.home / "dagwarden.toml").write_text(text)
        (self.home / "dagwarden.toml").chmod(0o600)

    def run(self, *command, cwd=None, env=None, check=True):
        env = {"DAGWARDEN_HOME": str(self.home), **(env or {})}
        done = self.pool.run(*map(str, command), cwd=cwd or self.work, env=env)
        assert not (check and done.returncode), f"{command}: {done.stdout}\n{done.stderr}"
        return done

    def dagwarden(self, *arguments, **options):
        return self.run(DAGWARDEN, *arguments, **options)

    def stop_service(self):
        if any(self.home.glob("*/supervisor.lock")):  # many tests start none
            self.dagwarden("down", check=False)

    def submit(self, *arguments, **options):
        """Submit guarded, and return the DAG's cluster id."""
        return cluster_in(self.dagwarden("submit", *arguments, **options).stdout)

    def submit_plain(self, *arguments, **options):
        return cluster_in(self.run("condor_submit_dag", *arguments, **options).stdout)

    def queue(self, constraint, *attributes):
        return self._ads("condor_q", constraint, attributes)

    def history(self, constraint, *attributes):
        return self._ads("condor_history", constraint, attributes)

    def wait_for_exit(self, cluster, seconds=400):
        """Wait until the DAG has ended, and return DAGMan's exit code."""
        this = f"ClusterId == {cluster}"
        wait_until(lambda: not self.queue(this, "ClusterId"), seconds, every=1)
        return wait_until(lambda: self.history(this, "ClusterId", "ExitCode"))[0].get("ExitCode")

    def status(self):
        return json.loads(self.dagwarden("status", "--json", check=False).stdout)

    def dag_status(self, cluster):
        return next((dag for dag in self.status()["dags"] if dag["id"] == cluster), None)

    def _ads(self, tool, constraint, attributes):
        projection = ["-attributes", ",".join(attributes)] if attributes else []
        listing = self.run(tool, "-json", "-constraint", constraint, *projection).stdout
        return json.loads(listing.strip() or "[]")


def cluster_in(output):
    return int(re.search(r"submitted to cluster (\d+)", output)[1])
