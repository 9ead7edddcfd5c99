"""What others on an access point can do to the service's files, and what it does then."""

import shutil

import pytest

from dagwarden.files import TMP
from dagwarden.home import Home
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
