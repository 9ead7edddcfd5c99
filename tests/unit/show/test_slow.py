"""A site that is merely far slower than the others."""

from dagwarden.model import Amendment, Outcome, Place, Silence
from tests.unit.show.test_causes import everywhere

SLOW = (
    "Jobs take 6 times as long on Slow as the same jobs elsewhere: 1 h against 10 min, on average."
    " Its 4 successes have cost 3.3 slot hours more for that."
    " To do without it, run: dagwarden exclude 12 Slow"
)


def run(dag, pool, jobs, seconds, kind="0000000a"):
    ended = (dag.attempt(pool, Outcome.SUCCESS, seconds=seconds) for _ in range(jobs))
    return dag.count([each._replace(kind=kind) for each in ended])


def with_peers(sketch):
    dag = sketch.add_dag()
    run(dag, "A", 5, 600)
    run(dag, "B", 5, 500)
    run(dag, "C", 5, 700)
    return dag


def test_it_is_pointed_out_with_what_it_costs(sketch):
    dag = with_peers(sketch)
    run(dag, "Slow", 4, 3600)
    run(dag, "Slow", 50, 60, kind="0000000b")  # which hide it in the pool's own mean

    assert all(SLOW in each for each in everywhere(sketch, dag))
    assert sketch.text().count("times as long") == 1
    assert dag.account().tickets == []


def test_a_site_that_ran_longer_programs_or_a_few_long_jobs_is_not_slow(sketch):
    dag = with_peers(sketch)
    run(dag, "Other", 9, 7200, kind="0000000b")
    run(dag, "Few", 2, 7200)
    run(dag, "Slowish", 9, 1500)
    for number in range(100):  # more kinds than have counters of their own
        run(dag, "Many", 1, 7200, kind=f"{number + 20:08x}")

    assert "times as long" not in sketch.text()


def test_no_site_is_slow_beside_one_whose_successes_are_false(sketch):
    dag = sketch.add_dag()
    run(dag, "Good", 9, 600)
    run(dag, "Mute", 9, 1)
    dag.stand(silences=(Silence(Place("Mute"), "Too quick.", 9, ("a",)),))
    overruled = run(dag, "Checked", 9, 1)
    dag.count([Amendment(each, each._replace(outcome=Outcome.FAILURE)) for each in overruled])

    assert "times as long" not in sketch.text()
