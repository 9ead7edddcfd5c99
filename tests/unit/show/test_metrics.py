"""The bounds on the metrics' series, and that no counter falls."""

from dagwarden.config import Settings
from dagwarden.model import Amendment, Outcome
from dagwarden.web import labels
from tests.support.sketch import black_hole, many_pools


def successes(metrics):
    found = metrics.named("attempts_total", outcome="success")
    return {sample.labels["pool"]: sample.value for sample in found}


def test_11000_pools_make_few_series_and_no_counter_falls(sketch):
    dag = black_hole(sketch)
    many_pools(dag, 11_000)
    before = sketch.metrics()
    dag.fail("site10999", 50)
    dag.decide("site10999", "excluded")

    after = sketch.metrics()

    assert len(successes(before)) == labels.MOST_POOLS_A_DAG + 2  # and the unknown, and the rest
    assert sum(successes(before).values()) == 11_011
    assert before.value("attempts_total", pool="Hole", outcome="failure") == 4
    assert successes(after) == successes(before)
    assert after.value("attempts_total", pool=labels.OTHER, outcome="failure") == 50
    assert after.value("pool_state", pool="site10999") == 1


def test_an_overruled_success_makes_no_counter_fall(sketch):
    dag = sketch.add_dag()
    before, _ = dag.succeed("A", 2)
    assert successes(sketch.metrics())["A"] == 2

    overruled = Amendment(before, before._replace(outcome=Outcome.FAILURE))
    dag.count([overruled])

    assert successes(sketch.metrics())["A"] == 2
    assert sketch.metrics().value("attempts_total", pool="A", outcome="failure") == 1
    dag.succeed("A", 2)
    assert successes(sketch.metrics())["A"] == 3


def test_a_hooks_error_is_kept_from_the_other_users_who_can_read_the_page(sketch):
    dag = sketch.add_dag(settings=Settings(hooks=("webhook",)))
    dag.note_hook("webhook", "InvalidURL: /hooks/TOKEN")

    page = sketch.page()

    assert "Hook webhook failed in 1 of 1 call" in page
    assert "TOKEN" not in page + sketch.metrics().text


def test_many_dags_share_one_budget_of_pools(sketch):
    for cluster in range(1, 13):
        many_pools(sketch.add_dag(cluster), 200)

    found = sketch.metrics().named("attempts_total", outcome="success")

    assert sum(s.labels["pool"].startswith("site") for s in found) == labels.MOST_POOLS
    assert sum(s.value for s in found) == 2400
