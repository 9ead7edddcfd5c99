"""What a user's second DAG gains from the first, and what it does not lose."""

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import sites
from tests.support import gated, reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

HOLES = ("pool0", "pool3")
SHAPE = {"nodes": 24, "retries": None, "seconds": 2, "bad_pools": HOLES}


@pytest.mark.soak
def test_a_later_dag_starts_two_known_holes_on_probation_and_its_own_probes_decide(
    start_pool, record_property
):
    ap = start_pool(sites(6, 2), QUICK_DAGMAN)
    first = reference.submit(ap, folder="first", **SHAPE | {"nodes": 80})
    for hole in HOLES:
        reference.wait_for_state(ap, first, hole, "excluded")
    ap.run("condor_rm", first)
    record_property("first wasted", reference.finish(ap, first).wasted)
    ap.dagwarden("down")
    for data in ap.home.glob("*/redis"):
        data.rename(data.with_name("lost"))

    second = reference.finish(ap, reference.submit(ap, folder="second", **SHAPE))

    record_property("second wasted", second.wasted)
    assert second.done == SHAPE["nodes"]
    assert second.wasted <= 4

    # Only those DAGs' jobs fail there. This one's get both pools whole.
    gated.open_gate(ap)
    third = ap.submit(gated.write(ap, {f"n{n}": gated.waits_for(ap, "go") for n in range(12)}))
    wait_until(lambda: len(ap.queue("JobUniverse == 5 && JobStatus == 2")) == 12, every=1)
    decisions = [(each["pool"], each["state"]) for each in ap.dag_status(third)["decisions"]]
    assert sorted(decisions) == [(pool, s) for pool in HOLES for s in ("healthy", "probation")]
    scenario.write(ap.work / "fourth", **SHAPE)
    assert "probation" not in ap.dagwarden("prepare", scenario.DAG, cwd=ap.work / "fourth").stderr


@pytest.mark.soak
def test_plain_a_later_dag_pays_the_whole_price_again(start_pool, record_property):
    ap = start_pool(sites(6, 2), QUICK_DAGMAN)

    for name in ("first", "second"):
        run = reference.finish(ap, reference.submit(ap, guarded=False, folder=name, **SHAPE))
        record_property(f"{name} lost", SHAPE["nodes"] - run.done)

        assert run.wasted > 4
