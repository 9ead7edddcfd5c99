"""Clusters of jobs with no DAGMan, each in a folder of its own."""

from dagwarden.demo import scenario
from tests.support import reference
from tests.support.access_point import cluster_in
from tests.support.one_node import JOB
from tests.support.waiting import wait_until


class Cluster:
    """`endings` are those of one_node's job, which exits with 9 on one of the `holes`."""

    def __init__(self, ap, name, endings="0", submit="", queue="queue", holes=()):
        self.ap, self.folder = ap, ap.work / name
        ap.write(f"{name}/job.sh", JOB, 0o755)
        ap.write(f"{name}/trace", "")
        arguments = f"arguments = {self.folder} $(Process) {endings}"
        ap.write(f"{name}/job.sub", f"executable = job.sh\n{arguments}\n{submit}\n{queue}\n")
        scenario.break_pools(self.folder, holes)

    def submit(self, *options):
        return self._queue(self.ap.dagwarden("submit-jobs", "job.sub", *options, cwd=self.folder))

    def submit_plain(self, *options):
        return self._queue(self.ap.run("condor_submit", "job.sub", *options, cwd=self.folder))

    def _queue(self, said):
        self.said, self.id = said, cluster_in(said.stdout)
        self.jobs = f"ClusterId == {self.id}"
        return self

    def runs(self):
        return [line.split() for line in (self.folder / "trace").read_text().splitlines()]

    def let_go(self):
        (self.folder / "go").touch()

    def exit_codes(self, jobs=1):
        """In the order of the jobs, by HTCondor's history, once all have left the queue."""

        def ended():
            ads = self.ap.history(self.jobs, "ProcId", "ExitCode")
            codes = {ad["ProcId"]: ad.get("ExitCode") for ad in ads}
            return len(codes) == jobs and [codes[proc] for proc in range(jobs)]

        return wait_until(ended, 400, every=1)

    def settled(self):
        return reference.settled(self.ap, self.id)
