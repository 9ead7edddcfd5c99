"""Failures that only a node's own POST sees. The test decides in the service's place."""

import pytest
import redis

from dagwarden.demo.pool import sites
from dagwarden.store.endpoint import write_endpoint
from tests.e2e.differential.workspace import QUICK, Workspace, exit_codes, home_of
from tests.support.waiting import wait_until

CLUSTERS = range(1, 200)


class Service:
    """The keys that the shim's one call reads."""

    def __init__(self, access_point, server):
        self.access_point, self.home = access_point, home_of(access_point)
        self.redis = redis.Redis(unix_socket_path=str(server.socket))
        self.home.state.mkdir()
        write_endpoint(self.home.endpoint, server.url)
        self.redis.set(f"dagwarden:1:ap:{self.home.id}:alive", 1)

    def workspace(self, name, dag, letter, **files):
        workspace = Workspace(self.access_point, name, {"x.dag": dag, **files})
        if letter:
            self.redis.set(f"dagwarden:1:dag:{workspace.key}:home", self.home.id)
            self.decide(workspace, letter, CLUSTERS)
        return workspace

    def decide_all(self, letter):
        for name in self.redis.keys("dagwarden:1:dag:*:rulings"):
            self.redis.hset(name, mapping=dict.fromkeys(CLUSTERS, letter))

    def decide(self, workspace, letter, clusters):
        self.redis.hset(
            f"dagwarden:1:dag:{workspace.key}:rulings", mapping=dict.fromkeys(clusters, letter)
        )


@pytest.fixture
def service(start_pool, start_redis):
    return Service(start_pool(sites(2, 4), QUICK), start_redis())


def job(endings, *lines):
    """The job exits with 0, and its POST script ends in these ways."""
    own = [f"SCRIPT POST a act post {endings} $RETRY $MAX_RETRIES", 'VARS a words="$(RETRY)"']
    return "\n".join(["JOB a job.sub", *own, *lines, ""])


def failed_clusters(workspace):
    return sorted(r["cluster"] for r in workspace.records("completion") if r["result"])


def test_each_retry_decision_gives_the_budget_that_it_should(service):
    # name: the DAG, the letter on every failure, options; then the exit code, tries and refunds.
    cases = {
        "no-retry-line": (job("1,1,0"), "r", {}, (0, 3, 2)),
        "capped": (job("1", "RETRY a 1"), "r", {}, (1, 5, 3)),
        "own-fault": (job("1", "RETRY a 2"), "c", {}, (1, 3, 0)),
        "service-down": (job("1", "RETRY a 2"), None, {}, (1, 3, 0)),
        "switched-off": (job("1", "RETRY a 1"), "r", {"max_refunds": 0}, (1, 2, 0)),
        "observed": (job("1", "RETRY a 1"), "r", {"observe": True}, (1, 2, 0)),
        "unless-exit": (job("1,4,0", "RETRY a 2 UNLESS-EXIT 4"), "r", {}, (1, 2, 1)),
        "abort": (job("1,2,0", "ABORT-DAG-ON a 2"), "r", {}, (2, 2, 1)),
        "no-shim": (job("1,0"), "r", {"post_shim": False}, (1, 1, 0)),
        "post-after-pre": (job("1,3", "CONFIG always"), "r", {"max_refunds": 1}, (1, 2, 1)),
        "failed-pre": (job("1", "SCRIPT PRE a act pre 0,1", "RETRY a 1"), "r", {}, (1, 1, 1)),
        "sub-dag": ("SUBDAG EXTERNAL s inner.dag\n", "r", {}, (0, 2, 1)),
        "copy-handed-over": (job("1,0"), "r", {"hand_over_copy": True}, (0, 2, 1)),
        "no-decision": (job("1"), "p", {}, (1, 1, 0)),
    }
    runs = {}
    for name, (dag, letter, options, _) in cases.items():
        files = {"inner.dag": job("1,0"), "always": "DAGMAN_ALWAYS_RUN_POST = true\n"}
        workspace = service.workspace(name, dag, letter, **files)
        runs[name] = workspace, workspace.submit("x.dag", **options)
    ended = exit_codes(service.access_point)
    seen = {
        name: (ended[cluster], workspace.calls("job:a"), len(workspace.records("refund")))
        for name, (workspace, cluster) in runs.items()
    }
    assert seen == {name: case[3] for name, case in cases.items()}
    capped = runs["capped"][0]
    assert capped.trace("post") == ["post . 0 1"] * 4 + ["post . 1 1"]
    assert capped.trace("job") == ["job:a . 0"] * 4 + ["job:a . 1"]
    assert runs["failed-pre"][0].calls("pre") == 3


def test_decisions_that_come_late_or_across_a_restart(service):
    waiting = service.workspace("waiting", job("1,0", "JOB b job.sub", 'VARS b end="gate"'), "p")
    earlier = service.workspace("earlier", job("1,1,0", "RETRY a 1", 'VARS a end="0,gate,0"'), "c")
    restarted = service.workspace("restarted", job("1", 'VARS a end="0,0,gate,0"'), "r")
    clusters = [waiting.submit("-maxpost", "1", "x.dag"), earlier.submit("x.dag")]
    clusters.append(restarted.submit("x.dag"))

    # With one place for POST scripts, b can only finish if a waits outside it.
    wait_until(lambda: waiting.calls("job:b"))
    wait_until(lambda: failed_clusters(waiting))
    waiting.open_gate("job:b")
    wait_until(lambda: any(record["node"] == "b" for record in waiting.records("completion")))
    service.decide(waiting, "r", failed_clusters(waiting))

    wait_until(lambda: earlier.calls("job:a") == 2)
    service.decide(earlier, "r", failed_clusters(earlier))
    earlier.open_gate("job:a")

    wait_until(lambda: restarted.calls("job:a") == 3)
    restarted.hold_and_release(clusters[2])
    restarted.open_gate("job:a")

    ended = exit_codes(service.access_point)
    assert [ended[cluster] for cluster in clusters] == [0, 0, 1]
    assert (waiting.calls("job:a"), waiting.calls("post")) == (2, 2)
    assert [record["clusters"] for record in earlier.records("refund")] == [
        failed_clusters(earlier)[:1]
    ]
    assert (restarted.calls("job:a"), len(restarted.records("refund"))) == (4, 3)
