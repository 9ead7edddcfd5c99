"""What can happen to the service's files, and what it does then."""

import shutil
from pathlib import Path
from urllib.request import urlopen

import pytest

import dagwarden
from dagwarden.files import TMP
from dagwarden.state.home import Home
from tests.support import load
from tests.support.rig import Rig

LONG = "a long name, with blanks " * 4


def count_some(rig, traffic):
    load.complete(rig, traffic, traffic.write(5))
    load.assert_counted_once(rig, traffic)


def test_a_name_in_tmp_that_is_taken_does_not_block_the_service(tmp_path):
    """A link stands for another user's folder, which only root could make."""
    home = Home(tmp_path / LONG / "home", Home.locate().host)
    taken, theirs = TMP / f"dagwarden-{home.id}", tmp_path / "theirs"
    theirs.mkdir(mode=0o700)
    taken.symlink_to(theirs)
    try:
        with Rig(tmp_path / LONG) as rig:
            count_some(rig, rig.follow())
            assert not list(theirs.iterdir())
        assert list(TMP.glob(f"{taken.name}*")) == [taken]
    finally:
        taken.unlink()


@pytest.mark.parametrize("removed", ["socket", "folder"])
def test_a_removed_socket_is_made_anew_and_up_waits_for_it(tmp_path, removed):
    with Rig(tmp_path / LONG) as rig:
        traffic, socket = rig.follow(), rig.home.redis_socket
        count_some(rig, traffic)
        if removed == "folder":
            shutil.rmtree(socket.parent)
        socket.unlink(missing_ok=True)

        rig.dagwarden("up")

        assert rig.redis.ping()
        count_some(rig, traffic)


def test_up_fails_while_the_redis_of_a_running_service_is_gone(start_redis, tmp_path):
    server = start_redis()
    with Rig(tmp_path, f'redis_url = "{server.url}"') as rig:
        server.kill()

        with pytest.raises(RuntimeError, match="Redis did not answer"):
            rig.dagwarden("up")


def test_a_running_service_reads_nothing_more_of_its_package(tmp_path):
    """An upgrade replaces those files under it."""
    package = shutil.copytree(Path(dagwarden.__file__).parent, tmp_path / "site/dagwarden")
    with Rig(tmp_path, env={"PYTHONPATH": str(package.parent)}) as rig:
        shutil.rmtree(package)

        count_some(rig, rig.follow())

        for route in ("/", "/page.css", "/metrics"):
            with urlopen(f"{rig.report().url}{route}") as reply:
                assert reply.read()
