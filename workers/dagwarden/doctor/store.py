"""Checks of Redis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from dagwarden.daemon import redis_server
from dagwarden.doctor.finding import Finding, fail, ok, warn
from dagwarden.state.service_plan import ServicePlan, supervisor_pid
from dagwarden.store import keys
from dagwarden.store.connection import Address, Client, RedisError, connect, explain

NEARLY_FULL = 0.9
# It needs what our own scripts need: Redis 7's script flags, and the right to our keys.
TRIAL_SCRIPT = "#!lua flags=no-writes\nreturn redis.call('EXISTS', KEYS[1])"
Facts = Mapping[str, Any]


def check(plan: ServicePlan) -> Iterator[Finding]:
    if plan.owns_redis and not supervisor_pid(plan.home):
        path, version = redis_server.program()
        yield ok(f"Version {version} at {path}.")
        return
    client = connect(plan.redis_url)
    try:
        client.ping()
    except RedisError as error:
        problem = explain(error, plan.redis_url)
        log = plan.home.logs / "redis.log"
        remedy = "Check that it runs, and the address and password in redis_url."
        yield fail(
            f"{problem.place}: {problem.problem}", f"See {log}." if plan.owns_redis else remedy
        )
        return
    yield from _server(client, str(Address.parse(plan.redis_url)))
    yield _scripting(client)


def _server(client: Client, address: str) -> Iterator[Finding]:
    try:
        facts = client.info()
    except RedisError:
        problem = f"{address} withholds INFO, so its version and settings are not checked."
        yield warn(problem, "Have +info added to your ACL user.")
        return
    version = str(facts.get("valkey_version") or facts["redis_version"])
    redis_server.require_version(version, address)
    yield ok(f"Version {version} at {address}.")
    yield _persistence(facts)
    yield _eviction(facts)
    if facts.get("cluster_enabled"):
        yield fail("This is a Redis cluster.", "Use a single server: our scripts span keys.")
    if facts.get("role") == "slave":
        yield fail("This is a replica, which takes no writes.", "Point redis_url at its primary.")
    if (limit := facts.get("maxmemory")) and facts["used_memory"] > NEARLY_FULL * limit:
        used = f"It uses {facts['used_memory_human']} of its {facts['maxmemory_human']}."
        yield warn(f"{used} When it is full, counting waits.", "Raise maxmemory in redis.conf.")


def _persistence(facts: Facts) -> Finding:
    if not facts.get("aof_enabled"):
        problem = "It keeps no append-only file, so a restart loses what it has counted."
        return warn(problem, "Set `appendonly yes` in redis.conf.")
    if facts.get("aof_last_write_status", "ok") != "ok":
        return fail("It cannot write its append-only file.", "Free some space on its disk.")
    return ok("It keeps an append-only file.")


def _eviction(facts: Facts) -> Finding:
    if (policy := facts.get("maxmemory_policy")) == "noeviction":
        return ok("It evicts no keys.")
    problem = f"Its maxmemory-policy is {policy}, which drops counts when memory is short."
    return fail(problem, "Set `maxmemory-policy noeviction` in redis.conf.")


def _scripting(client: Client) -> Finding:
    try:
        client.eval(TRIAL_SCRIPT, 1, keys.INBOX)
    except RedisError as error:
        problem = f"It does not run our scripts ({str(error).rstrip('.')})."
        return fail(problem, f"Have +@scripting and ~{keys.PREFIX}* added to your ACL user.")
    return ok("It runs scripts on our keys.")
