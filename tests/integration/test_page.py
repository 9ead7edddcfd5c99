"""The page, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from dagwarden.report.units import plain
from tests.support.browser import chromium, open_page
from tests.support.exhibit import HOSTILE, black_hole, hostile, many_pools


@pytest.fixture(scope="module")
def browser(search_path):
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser, exhibit):
    yield lambda query="": open_page(browser, exhibit.serve() + query)
    for context in browser.contexts:
        context.close()


def row(page, pool):
    return page.locator("tr.pool", has=page.get_by_role("rowheader", name=pool, exact=True))


def boxes(page, *selectors):
    """In one step, since the page may swap its table between two."""
    script = "all => all.map(each => document.querySelector(each).getBoundingClientRect().toJSON())"
    return page.evaluate(script, list(selectors))


def test_it_shows_pools_timelines_and_evidence_and_loads_nothing_foreign(exhibit, visit):
    black_hole(exhibit)

    page = visit()

    expect(page.locator("tr.pool th")).to_have_text(["Hole", "Mixed", "Good"])
    expect(row(page, "Hole")).to_contain_text("hold 12.2: Transfer failed")
    chart, band, failures, successes = boxes(
        page, ".pool svg", ".pool rect.excluded", ".pool path.failure", ".pool:last-child .success"
    )
    assert chart["x"] < failures["x"] < band["x"] < successes["x"] < band["x"] + band["width"]
    assert successes["height"] > failures["height"] > 0
    expect(row(page, "Good").locator("rect")).to_have_count(0)
    expect(row(page, "Mixed").locator("rect.host")).to_have_count(1)
    page.get_by_text("All 4 failed.").click()
    expect(page.get_by_role("row").filter(has_text="node110")).to_contain_text("bad1")
    assert all(url.startswith(exhibit.serve()) for url in page.asked)
    assert page.errors == []


def test_it_updates_itself_keeps_evidence_open_and_tells_of_an_outage(exhibit, visit):
    page = visit()
    expect(page.get_by_role("heading", name="No DAG yet")).to_be_visible()
    dag = black_hole(exhibit)
    page.get_by_text("All 4 failed.").click()

    dag.decide("Hole", "probation")

    expect(row(page, "Hole").locator(".badge")).to_have_text("probation")
    expect(page.locator("summary")).to_have_count(3)
    expect(page.get_by_role("cell", name="node110")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_hidden()
    exhibit.stop_exporter()
    exhibit.listener.close()
    expect(page.get_by_role("alert")).to_contain_text("out of date")


def test_it_shows_pauses_and_the_jobs_that_run_or_are_held(exhibit, visit):
    dag = black_hole(exhibit)
    dag.start("Hung", ago=5 * 3600)
    dag.hold(12, 2, "No output file")
    dag.pause("Hung", reason="It waits for one of its jobs to end.")

    page = visit()

    expect(row(page, "Hung").locator(".badge")).to_have_text("paused")
    expect(row(page, "Hung").locator(".number").nth(1)).to_have_text("5 h")
    expect(page.get_by_text("Jobs: 1 running, 1 held")).to_be_visible()
    expect(page.locator("#summary .notice").last).to_contain_text("It waits for one of its jobs")
    expect(page.get_by_text("1 job held with code 12.2: No output file")).to_be_visible()
    assert page.errors == []


def test_text_from_outside_stays_text(exhibit, visit):
    hostile(exhibit)
    page = visit()

    page.get_by_role("searchbox").fill('"><img src=x>')
    expect(page.get_by_text("No pool or host has such a name.")).to_be_visible()
    expect(page.locator("img")).to_have_count(1)  # our own icon
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value('"><img src=x>')
    page.keyboard.press("Escape")

    expect(page.locator("tr.pool th")).to_have_text(plain(HOSTILE))
    expect(page.locator(".evidence td", has_text=plain(HOSTILE))).to_have_count(6)
    expect(page.locator("img")).to_have_count(1)
    assert page.errors == []


def test_200_pools_and_several_dags_can_be_found(exhibit, visit):
    exhibit.add_dag(7, "older.dag").end(exit_code=1)
    many_pools(black_hole(exhibit), 200)
    page = visit()

    expect(page.locator("tr.pool")).to_have_count(20)
    page.get_by_role("link", name="Show more").click()
    expect(page.locator("tr.pool")).to_have_count(203)
    assert page.evaluate("document.body.scrollWidth <= innerWidth")
    page.get_by_role("searchbox").fill("SICK7")
    page.keyboard.press("Enter")
    expect(page.locator("tr.pool th")).to_have_text(["Mixed"])
    expect(page.locator("summary")).to_have_count(1)
    page.get_by_role("link", name="older.dag").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("exit code 1")
