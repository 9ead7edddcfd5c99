"""Starting and stopping the user's service."""

from __future__ import annotations

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress

from dagwarden.condor.tools import condor_environment
from dagwarden.config import SERVICE_SETTINGS, Settings
from dagwarden.daemon import children, idleness, redis_server, startup
from dagwarden.errors import ServiceError, StoreError
from dagwarden.files import locked, replace_file
from dagwarden.state.home import Home
from dagwarden.state.service_plan import ServicePlan, supervisor_pid
from dagwarden.store.connection import Address, RedisError, connect, explain

HEALING_SECONDS = 20.0
# Not TZ: the daemons write event logs in the machine's own zone.
INHERITED = re.compile(
    r"HOME|USER|LOGNAME|LANG|LC_\w+|PYTHONPATH|LD_LIBRARY_PATH|KRB5\w+|X509_\w+|SSL_CERT_\w+"
    r"|BEARER_TOKEN_FILE|XDG_RUNTIME_DIR|REQUESTS_CA_BUNDLE|(?i:(https?|no)_proxy)"
)


def start(home: Home, settings: Settings) -> bool:
    """Return once the service works. False if it was running already."""
    home.create()
    with locked(home.state / "start.lock"), idleness.wanted(home):
        if supervisor_pid(home):
            _refuse_another_redis(ServicePlan.load(home), settings)
            return False
        prepare(home, settings)
        _write_revive(home)
        reading, writing = os.pipe()
        command = ["/bin/sh", str(home.revive), "start", str(writing)]
        subprocess.run(command, pass_fds=[writing], start_new_session=True, check=False)
        os.close(writing)
        try:
            startup.wait_until_ready(reading, home.logs)
        except BaseException:
            _stop(home)
            raise
        return True


def prepare(home: Home, settings: Settings) -> ServicePlan:
    check(settings)
    home.create()
    plan = ServicePlan(home, settings)
    plan.save()
    return plan


def check(settings: Settings) -> None:
    """What can be checked before anything starts."""
    if settings.redis_url is None:
        redis_server.program()
    else:
        check_redis(settings.redis_url)


def check_redis(url: str) -> None:
    client = connect(url)
    try:
        client.ping()
    except RedisError as error:
        raise explain(error, url) from None
    with suppress(RedisError):  # an ACL may withhold INFO
        redis_server.require_version(str(client.info()["redis_version"]), str(Address.parse(url)))


def await_redis(home: Home) -> None:
    """Of a service that is running. Its supervisor may be about to start Redis again."""
    deadline = time.monotonic() + HEALING_SECONDS
    while time.monotonic() < deadline:
        with suppress(StoreError):
            return check_redis(ServicePlan.load(home).redis_url)
        time.sleep(0.2)
    return check_redis(ServicePlan.load(home).redis_url)


def stop(home: Home) -> bool:
    """False if nothing was running."""
    if not home.state.is_dir():
        return False
    with locked(home.state / "start.lock"):
        return _stop(home)


def _stop(home: Home) -> bool:
    home.revive.unlink(missing_ok=True)
    was_running = bool(supervisor_pid(home) or children.recorded(home))
    deadline = time.monotonic() + 2 * children.STOP_SECONDS
    while pid := supervisor_pid(home):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM if time.monotonic() < deadline else signal.SIGKILL)
        time.sleep(0.05)
    children.end_recorded(home)
    home.endpoint.unlink(missing_ok=True)
    return was_running


def differences(running: Settings, wanted: Settings) -> list[str]:
    """The service's settings that are given, and that only a restart would bring in."""
    return [
        name
        for name in SERVICE_SETTINGS
        if getattr(wanted, name) not in (getattr(running, name), getattr(Settings(), name))
    ]


def _refuse_another_redis(plan: ServicePlan, settings: Settings) -> None:
    if "redis_url" in differences(plan.settings, settings):
        problem = f"The running service uses the Redis at {Address.parse(plan.redis_url)}."
        raise ServiceError(problem, "To change redis_url, run `dagwarden down` first.")


def environment(home: Home) -> dict[str, str]:
    """As near as we can tell, the service's. One in the foreground has all of its starter's."""
    is_in_foreground = supervisor_pid(home) and not home.revive.exists()
    return dict(os.environ) if is_in_foreground else _background_environment(home)


def _background_environment(home: Home) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)}
    return kept | condor_environment() | {"DAGWARDEN_HOME": str(home.root)}


def _write_revive(home: Home) -> None:
    """The one way that a background service starts, so it is the same after a crash or a reboot."""
    kept = _background_environment(home)
    # Not on the command line, where other users could read a proxy's password.
    exports = "".join(
        f"export {name}={shlex.quote(v)}\n" for name, v in kept.items() if name.isidentifier()
    )
    command = shlex.join([sys.executable, "-P", "-m", "dagwarden", "supervise"])
    log = shlex.quote(str(home.logs / "supervisor.log"))
    script = (
        "#!/bin/sh\n# Starts dagwarden's service, unless it is running.\n"
        '[ "$1" = clean ] || exec /usr/bin/env -i /bin/sh "$0" clean "$2"\n'
        f"{exports}cd /\n{command} $2 </dev/null >>{log} 2>&1\n"
    )
    replace_file(home.revive, script, mode=0o700)
