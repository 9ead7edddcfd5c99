"""A real Prometheus, on the shipped configuration, scrapes the exporter."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from dagwarden.config import Settings
from deploy.tools.checkers import program
from tests.support.redis_server import free_port
from tests.support.sketch import black_hole
from tests.support.waiting import wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/dagwarden.json").read_text())
VARIABLES = {"$instance": ".*", "$dag": ".*", "$__rate_interval": "5m"}


@pytest.fixture
def ask(exhibit, tmp_path):
    """Calls the API of a Prometheus that scrapes the exhibit."""
    folder, address = tmp_path / "prometheus", f"127.0.0.1:{free_port()}"
    config = shutil.copytree(DEPLOY / "prometheus", folder) / "prometheus.yml"
    target = exhibit.serve().removeprefix("http://")
    config.write_text(config.read_text().replace("127.0.0.1:9841", target).replace("15s", "1s"))
    options = [f"--config.file={config}", f"--web.listen-address={address}"]
    options.append(f"--storage.tsdb.path={folder / 'data'}")  # Debian's default is the system's
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen([program("prometheus"), *options], cwd=folder, stderr=output)

    def call(path, **query):
        url = f"http://{address}/api/v1/{path}?{urlencode(query)}"
        with build_opener(ProxyHandler({})).open(url) as reply:
            return json.load(reply)["data"]

    try:
        wait_until(lambda: server.poll() is not None or "ready to receive" in log.read_text())
        assert server.poll() is None, log.read_text()
        yield call
    finally:
        server.kill()
        server.wait()


def filled(query):
    return re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query)


def test_every_query_of_the_dashboard_finds_data_and_an_exclusion_alerts(exhibit, ask):
    dag = black_hole(exhibit, settings=Settings(hooks=("a:b",)))
    dag.start("Good")
    exhibit.service.note_hook(dag.key, "a:b", "It broke.")
    exhibit.service.note_beat()
    exhibit.count("not JSON")
    wait_until(lambda: ask("query", query="dagwarden_rejected_records_total")["result"])
    dag.succeed("Good")
    exhibit.service.note_push_latency(0.1)
    wait_until(
        lambda: ask("query", query="rate(dagwarden_push_latency_seconds_count[5m]) > 0")["result"]
    )

    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    assert len(queries) > 20
    for query in queries:
        values = [each["value"][1] for each in ask("query", query=filled(query))["result"]]
        assert values and "NaN" not in values, query
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert ask(f"label/{label}/values", **{"match[]": filled(series)}), variable
    rules = (DEPLOY / "prometheus/alerts.yml").read_text()
    assert set(re.findall(r"dagwarden_\w+", rules)) <= set(ask("label/__name__/values"))
    firing = 'ALERTS{alertname="DagwardenPoolExcluded", alertstate="firing"}'
    (alert,) = wait_until(lambda: ask("query", query=firing)["result"])
    assert (alert["metric"]["dag"], alert["metric"]["pool"]) == ("12", "Hole")


@pytest.mark.parametrize("check", ["check config prometheus.yml", "test rules alerts.test.yml"])
def test_promtool_accepts_the_configuration_and_the_alerts_pass_their_tests(check):
    command = [program("promtool"), *check.split()]
    done = subprocess.run(command, cwd=DEPLOY / "prometheus", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
