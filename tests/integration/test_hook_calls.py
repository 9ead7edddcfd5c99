"""A hook that is called twice for one event."""

import json

from dagwarden.model import State
from dagwarden.pipeline.hooks.runner import HookCall
from dagwarden.store import hook_calls, records
from tests.support.traffic import completion
from tests.support.waiting import wait_until

HOOK = """
from itertools import count
from dagwarden.hooks import *
calls = count(1)
def twice(event):
    call = next(calls)
    return [Exclude(f"pool{call}"), SetOnJobs({f"Call{call}": True}), SetOnTemplate({"Call": call})]
"""


def test_the_actions_of_a_repeated_call_apply_once(start_rig, monkeypatch):
    rig = start_rig()
    rig.home.hooks.mkdir()
    (rig.home.hooks / "repeated.py").write_text(HOOK)
    monkeypatch.syspath_prepend(rig.home.hooks)
    traffic = rig.follow(hooks=("repeated:twice",))
    wait_until(lambda: rig.dag(traffic).step_seconds > 1)  # the service has opened it
    call = json.loads(
        records.encode(hook_calls.of_completion(records.read(completion(traffic.key, 7))))
    )
    (folder := rig.registry.folder_of(traffic.key) / "mine").mkdir()  # out of the service's sight

    for _ in range(2):
        staged = folder / "0.7.json"
        staged.write_text(json.dumps(call | {"job_ad": {}, "dag_ad": {}, "pools": {}}))
        HookCall(rig.home, rig.redis, rig.registry.get(traffic.key), staged).run()

    wait_until(lambda: not rig.report().service.spooled)
    dag = rig.dag(traffic)
    assert (dag.hooks[0].calls, dag.hooks[0].failures) == (2, 0)
    assert [(pool.name, pool.state) for pool in dag.pools] == [("pool1", State.EXCLUDED)]
    edits = json.loads((folder.parent / "edits.json").read_text())
    assert edits["template"] == {"Call": "1"}
    assert [edit["values"] for edit in edits["waiting"]] == [{"Call1": "true"}]
