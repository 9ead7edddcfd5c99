"""`dagwarden demo`, installed into a new environment outside the checkout."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    for name in ("workers", "shims"):
        shutil.copytree(
            CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, folder)
    return folder


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "tmp").mkdir()
    return tmp_path / "tmp"


def start_demo(requirement, scratch):
    environment = scratch.parent / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = sys.executable, "-m", "pip", "--python", environment / "bin/python"
    run(*pip, "install", "--quiet", "--no-compile", requirement)
    return subprocess.Popen(
        [environment / "bin/dagwarden", "demo"],
        cwd=scratch,
        env=os.environ | {"TMPDIR": str(scratch), "HOME": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def assert_nothing_is_left(scratch):
    left = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            signs = [
                process.cwd(),
                *process.cmdline(),
                *(file.path for file in process.open_files()),
            ]
            left += [process] * any(str(scratch) in sign for sign in signs)
    assert left == []
    assert list(scratch.iterdir()) == []


def test_from_a_wheel_the_demo_tells_the_whole_story(source, scratch):
    run(sys.executable, "-m", "build", "--wheel", source)

    demo = start_demo(next(source.glob("dist/*.whl")), scratch)
    table, progress = demo.communicate()

    assert demo.returncode == 0, progress
    assert re.search(r"nodes lost +\d+ +0\b", table)
    unguarded, guarded = map(int, re.search(r"wasted attempts +(\d+) +(\d+)", table).groups())
    assert unguarded > 2 * guarded
    assert "pool3: excluded" in progress
    report = table.partition("seconds")[2]
    assert "100 of 101 nodes done" in report
    assert re.search(r"Yours: 1 node failed \(exit 127\): typo.\n.*\n +> .*slepp", report)
    assert re.search(r"A site's: \d+ nodes failed .*\n.*pool[37].* succeeded elsewhere", report)
    assert "Read-only file system" in report.partition("Ticket for pool3")[2]
    assert_nothing_is_left(scratch)


@pytest.mark.soak
def test_from_a_git_url_the_demo_runs_and_ctrl_c_leaves_nothing(source, scratch):
    run("git", "init", "--quiet", cwd=source)
    run("git", "add", ".", cwd=source)
    run(
        "git", "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-qm.", cwd=source
    )

    demo = start_demo(f"git+file://{source}", scratch)
    assert any(": excluded" in line for line in demo.stderr)
    os.killpg(demo.pid, signal.SIGINT)
    _, rest = demo.communicate()

    assert demo.returncode == 1
    assert "Traceback" not in rest
    assert_nothing_is_left(scratch)
