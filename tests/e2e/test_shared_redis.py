"""Two access points and a counting host on one Redis, with TLS and an ACL user."""

import os
import signal
import subprocess
from urllib.parse import quote
from urllib.request import urlopen

import psutil

from dagwarden.daemon import children
from dagwarden.demo.pool import sites
from dagwarden.state.home import Home
from tests.support import reference
from tests.support.access_point import DAGWARDEN
from tests.support.redis_server import free_port
from tests.support.reference import QUICK_DAGMAN

SECRET = "s3cret-marker"
PASSWORD = f"{SECRET}/with@signs"


def start_tls_redis(start_redis, folder):
    certificate, key, port = folder / "cert.pem", folder / "key.pem", free_port()
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test "
        f"-addext subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}".split(),
        capture_output=True,
        check=True,
    )
    (acl := folder / "users.acl").write_text(
        f"user default off\nuser warden on >{PASSWORD} ~dagwarden:1:* +@all -@dangerous\n"
    )
    files = "--tls-cert-file", certificate, "--tls-key-file", key, "--aclfile", acl
    start_redis("--tls-port", port, "--tls-auth-clients", "no", *files)
    return f"rediss://warden:{quote(PASSWORD, '')}@127.0.0.1:{port}/2?ssl_ca_certs={certificate}"


def test_dags_with_one_cluster_id_stay_apart_and_the_password_stays_secret(
    start_pool, start_redis, tmp_path
):
    settings = f'redis_url = "{start_tls_redis(start_redis, tmp_path)}"'
    points = {bad: start_pool(sites(3, 2), QUICK_DAGMAN) for bad in ("pool0", "pool2")}
    for ap in points.values():
        ap.configure(settings)
        ap.dagwarden("up")
        # So all counting is left to the worker that has only the URL.
        os.killpg(children.recorded(Home(ap.home, Home.locate().host))["counter"], signal.SIGSTOP)
    (tmp_path / "dagwarden.toml").write_text(settings)
    (tmp_path / "dagwarden.toml").chmod(0o600)
    env = {"DAGWARDEN_HOME": str(tmp_path)}

    with subprocess.Popen([DAGWARDEN, "worker"], env=env, stderr=subprocess.PIPE) as worker:
        try:
            for bad, ap in points.items():
                assert reference.submit(ap, nodes=28, seconds=4, retries=None, bad_pools=[bad]) == 1
            for bad, ap in points.items():
                reference.wait_for_state(ap, 1, bad, "excluded")
                assert_no_secret_is_shown(ap)
            for bad, ap in points.items():
                assert reference.finish(ap, 1).done == 28  # which takes refunds, over TLS
                assert reference.ever_excluded(reference.assert_counts_equal_history(ap, 1)) == {
                    bad
                }
                assert len(ap.status()["dags"]) == 1
                assert_no_secret_is_stored(ap)
        finally:
            worker.terminate()
        assert SECRET not in worker.stderr.read().decode()


def assert_no_secret_is_shown(ap):
    url = ap.status()["url"]
    shown = [
        *(urlopen(url + route).read().decode() for route in ("/", "/metrics")),
        *(str(ap.dagwarden(*words, check=False)) for words in (["status", "--json"], ["doctor"])),
        ap.run("condor_q", "-long").stdout,
        *(str(process.info) for process in psutil.process_iter(["cmdline"])),
    ]
    assert [text for text in shown if SECRET in text] == []


def assert_no_secret_is_stored(ap):
    files = [path for path in ap.home.parent.rglob("*") if path.is_file()]
    holders = [path for path in files if SECRET.encode() in path.read_bytes()]
    assert {path.name for path in holders} == {"dagwarden.toml", "service.json", "endpoint"}
    assert {path.stat().st_mode & 0o777 for path in holders} == {0o600}
