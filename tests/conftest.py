import os
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from dagwarden.demo.pool import LocalPool
from tests.support.access_point import AccessPoint
from tests.support.exhibit import PASSWORD, Exhibit
from tests.support.redis_server import RedisServer

pytest.register_assert_rewrite("tests.support.sample_log")

TOOLS = Path(__file__).parent.parent / ".tools"


@pytest.fixture(scope="session", autouse=True)
def search_path():
    """PATH with the daemons that `make tools` unpacked. A missing one fails the test."""
    daemons = TOOLS / os.environ.get("HTCONDOR", "25") / "bin"
    os.environ["PATH"] = f"{daemons}:{os.environ['PATH']}:{TOOLS / 'checkers/bin'}"
    return os.environ["PATH"]


@pytest.fixture(scope="session")
def version(search_path):
    """Of the HTCondor under test, such as (25, 14, 1)."""
    number = subprocess.check_output(["condor_version"], text=True).split()[1]
    return tuple(map(int, number.split(".")))


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_reaches_children():
    """A shell starts a background job with SIGINT ignored, which every child would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def start_pool(search_path, tmp_path_factory):
    """Starts a real pool with the given slots, and ends it and its service after the test."""
    with ExitStack() as stack:

        def start(slots, config=""):
            folder = tmp_path_factory.mktemp("ap")
            pool = stack.enter_context(LocalPool(folder / "pool", slots, search_path, config))
            access_point = AccessPoint(pool, folder)
            stack.callback(access_point.stop_service)
            return access_point

        yield start


@pytest.fixture
def start_redis(search_path):
    """Starts a real Redis with the given redis-server options, and ends it after the test."""
    with ExitStack() as stack:

        def start(*options):
            server = RedisServer(*options).start()
            stack.callback(server.remove)
            return server

        yield start


@pytest.fixture
def exhibit(start_redis, tmp_path):
    server = start_redis("--requirepass", PASSWORD, "--appendonly", "yes")
    shown = Exhibit(server, tmp_path / "home")
    yield shown
    shown.stop_exporter()
    shown.listener.close()
