"""environment.yml, on an access point that has neither a new Python nor a Redis on PATH."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support import hole
from tests.support.access_point import cluster_in

CHECKOUT = Path(__file__).parents[2]
pytestmark = pytest.mark.soak  # it needs micromamba, and downloads a Python


def built(kind, folder):
    command = [sys.executable, "-m", "build", f"--{kind}", "--outdir", folder / "dist", CHECKOUT]
    subprocess.run(command, check=True)
    return next((folder / "dist").iterdir())


def naming(requirement, folder):
    text = (CHECKOUT / "environment.yml").read_text()
    (folder / "environment.yml").write_text(text.replace("- . #", f"- {requirement} #"))
    return folder


def from_source_package(folder):
    with tarfile.open(built("sdist", folder)) as archive:
        archive.extractall(folder / "source", filter="data")
    return next((folder / "source").iterdir())


def from_wheel(folder):
    return naming(built("wheel", folder), folder)


def from_git(folder):
    return naming(f"git+{CHECKOUT.as_uri()}", folder)


def without_redis(folder):
    """A PATH with HTCondor's programs and the system's, less any Redis or Python."""
    folder.mkdir()
    for each in (Path(shutil.which("condor_q")).parent, Path("/usr/bin")):
        for program in each.iterdir():
            is_wanted = not program.name.startswith(("redis", "valkey", "python"))
            if is_wanted and not os.path.lexists(folder / program.name):
                (folder / program.name).symlink_to(program)
    return str(folder)


@pytest.mark.parametrize("source", [from_source_package, from_wheel, from_git])
def test_one_command_gives_all_that_protection_needs(source, start_pool, tmp_path):
    prefix = tmp_path / "environment"
    create = ["micromamba", "create", "-y", "-f", "environment.yml", "--prefix", prefix]
    subprocess.run(create, cwd=source(tmp_path), check=True)
    ap = hole.start(start_pool)
    activated = {"PATH": f"{prefix}/bin:{without_redis(tmp_path / 'bin')}"}

    done = ap.run("dagwarden", "submit", "my.dag", cwd=hole.write(ap, "run"), env=activated)

    cluster = cluster_in(done.stdout)
    assert ap.wait_for_exit(cluster) == 0
    hole.assert_refunded(ap, cluster)
    assert str(prefix) in (ap.work / "run/my.dag.dagwarden/guard.json").read_text()
    assert "Valkey" in next(ap.home.glob("*/logs/redis.log")).read_text()
