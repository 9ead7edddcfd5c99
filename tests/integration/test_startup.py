"""A service that cannot start says why. Scripts stand for Redis builds that are not to be had."""

import os
import subprocess
import sys


def up_with_redis(folder, version, otherwise=""):
    script = f'echo "$1" >> {folder}/calls\n[ "$1" = --version ] && exec echo v={version}\n'
    (folder / "redis-server").write_text(f"#!/bin/sh\n{script}{otherwise}\n")
    (folder / "redis-server").chmod(0o755)
    env = os.environ | {"PATH": f"{folder}:/usr/bin:/bin", "DAGWARDEN_HOME": str(folder / "home")}
    command = [sys.executable, "-m", "dagwarden", "up"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_a_redis_that_is_too_old_is_refused_before_anything_starts(tmp_path):
    done = up_with_redis(tmp_path, "6.2.14")

    assert done.returncode == 1
    assert "redis-server is version 6.2.14, too old. Install Redis 7 or later" in done.stderr
    assert (tmp_path / "calls").read_text() == "--version\n"


def test_a_part_that_keeps_ending_fails_the_start_with_its_last_words(tmp_path):
    done = up_with_redis(tmp_path, "8.0.0", otherwise="echo No luck.; exit 1")

    assert done.returncode == 1
    assert "The service did not start. No luck. See " in done.stderr
    assert done.stderr.rstrip().endswith("redis.log.")
    assert not list(tmp_path.glob("home/*/processes.json"))
