"""Completions from the log, for nodes with no POST shim."""

import pytest

from dagwarden.condor.log import events
from dagwarden.condor.log.completions import Completions
from tests.support.traffic import event, exited, posted, submitted

KEY = "ab" * 16
FACTORY, FACTORY_ENDS = (event(kind, 7, "Cluster\n\tnotes", proc=-1) for kind in (35, 36))
REMOVED = event(9, 7, "Job was aborted.\n\tvia condor_rm")


def job(ends_with, key=KEY):
    return submitted(7, "a", f"dagwarden {key} 0 {ends_with}:2 kind")


@pytest.mark.parametrize(
    ("log", "results"),
    [
        ([job("job"), exited(7, 3)], [(3, 3)]),
        ([job("job"), REMOVED], [(-1002, -1002)]),
        ([job("job"), job("job"), exited(7, 0), exited(7, 4)], [(4, 4)]),
        ([job("job"), job("job"), exited(7, 4), REMOVED], [(4, 4)]),
        ([FACTORY, job("job"), exited(7, 0), job("job"), exited(7, 5), FACTORY_ENDS], [(5, 5)]),
        ([job("post"), exited(7, 0), posted(7, 6)], [(0, 6)]),
        ([job("shim"), exited(7, 0), posted(7, 0)], []),
        ([FACTORY, job("shim"), exited(7, 0), FACTORY_ENDS], []),
        ([job("job", key="cd" * 16), exited(7, 0)], []),
    ],
)
def test_a_try_ends_once_with_its_result_across_any_restart(log, results):
    stored, ended = {}, []
    for text in log:
        completions = Completions(KEY, stored)
        ended.append(completions.feed(events.parse(text.removesuffix("\n...\n")), "sub+"))
        stored = {name: v for name, v in (stored | completions.tries.take_changes()).items() if v}

    assert not any(ended[:-1])
    found = [(each.node, each.retry, each.job_result, each.result) for each in ended if each]
    assert found == [("sub+a", 2, *each) for each in results]
    assert not stored
