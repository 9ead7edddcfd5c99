import os
import subprocess
import sys


def test_a_redis_that_is_too_old_is_refused_before_anything_starts(tmp_path):
    old = tmp_path / "redis-server"
    old.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\necho "Redis server v=6.2.14"\n')
    old.chmod(0o755)
    env = os.environ | {"PATH": str(tmp_path), "DAGWARDEN_HOME": str(tmp_path / "home")}

    done = subprocess.run(
        [sys.executable, "-m", "dagwarden", "up"], env=env, capture_output=True, text=True
    )

    assert done.returncode == 1
    assert f"{old} is version 6.2.14, too old. Install Redis 7 or later" in done.stderr
    assert (tmp_path / "calls").read_text() == "--version\n"
