"""The page, in headless Chromium."""

import re
import signal

import msgspec
import pytest
from playwright.sync_api import expect

from dagwarden.report import keeping
from dagwarden.state import quotes
from dagwarden.status.snapshot import StatusReader
from dagwarden.status.units import plain
from dagwarden.store import failures
from tests.support import traffic
from tests.support.browser import chromium, copied, open_page
from tests.support.sketch import HOSTILE, black_hole, hostile, many_pools

NARROW = {"width": 600, "height": 500}
SECRET = "token=s3cret"


@pytest.fixture(scope="module")
def browser(search_path):
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser, exhibit):
    yield lambda query="", **options: open_page(browser, exhibit.serve() + query, **options)
    for context in browser.contexts:
        context.close()


def row(page, pool):
    return page.locator("tr.pool", has=page.get_by_role("rowheader", name=pool, exact=True))


def boxes(page, *selectors):
    """In one step, since the page may change between two."""
    script = "all => all.map(each => document.querySelector(each).getBoundingClientRect().toJSON())"
    return page.evaluate(script, list(selectors))


def selection(page):
    return page.evaluate("getSelection().toString()")


def drag_across(page, locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 1, box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()


def failed_dag(exhibit, folder, nodes, **fields):
    """It has ended, and the service has kept its report. Its jobs are numbered from 500."""
    (log := folder / "nodes.log").write_text(
        "".join(
            traffic.submitted(job, node, "")
            + traffic.started(job, "Good", "wn1").replace("GLIDEIN_Site", "Site")
            + traffic.exited(job, 3)
            for job, node in enumerate(nodes, 500)
        )
    )
    dag = black_hole(exhibit, name=folder / "work.dag", log=log, **fields)
    dag.keep_stderr(dag.attempt("Good", "failure")._replace(node=nodes[0]), SECRET)
    dag.end(exit_code=1)
    keeping.leave(StatusReader(exhibit.plan), dag.registration)
    return dag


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


def test_the_page_and_the_report_lead_with_the_answers_and_only_one_quotes(
    exhibit, visit, tmp_path
):
    dag = black_hole(exhibit)
    dag.hold(12, 2, "No output file")
    bug = {"ending": "exit 3", "nodes": 1, "examples": [HOSTILE], "places": ["Good", "Mixed"]}
    bug |= {"evidence": failures.Evidence.ALIKE, "run": "7.0.2", "stderr_file": "/data/7.err"}
    dag.note(failures=msgspec.json.encode([failures.FailureGroup(**bug)]).decode())
    quotes.save(exhibit.registry.folder_of(dag.key), {"7.0.2": SECRET})
    exhibit.run("report", 12, "--html", report := tmp_path / "report.html")
    page = visit()

    for address, is_private in ((page.url, False), (report.as_uri(), True)):
        page.goto(address)

        waits = page.get_by_role("region", name="What is it waiting for?")
        expect(waits).to_contain_text("1 job held with code 12.2: No output file")
        expect(waits).to_contain_text("condor_release")
        fault = page.get_by_role("region", name="Whose fault?").get_by_role("listitem")
        expect(fault).to_contain_text(f"Yours: 1 node failed (exit 3): {plain(HOSTILE)}")
        expect(fault).to_contain_text("/data/7.err")
        assert (SECRET in page.content()) == is_private
        answers, progress = boxes(page, ".answers", ".progress")
        assert answers["bottom"] <= progress["top"]
    assert page.errors == []


def test_a_pause_clears_when_the_workflow_ends(exhibit, visit):
    dag = black_hole(exhibit)
    dag.pause("Good")
    page = visit()
    expect(row(page, "Good").locator(".badge")).to_have_text("paused")

    dag.end()

    expect(row(page, "Good").locator(".badge")).to_have_text("healthy")
    expect(page.locator("main")).not_to_contain_text("paused", ignore_case=True)


def test_a_failed_dag_shows_every_failed_node_and_the_search_finds_a_job(exhibit, visit, tmp_path):
    page = visit()
    failed_dag(exhibit, tmp_path, ["<b>fit</b>", *(f"fit{n}" for n in range(1, 30))])
    rows = page.get_by_role("region", name="Failed nodes").locator("tbody tr")

    expect(page.get_by_role("heading", name="Failed nodes (30)")).to_be_visible()
    expect(rows.first.locator("th, td")).to_have_text(
        ["<b>fit</b>", "500.0", "Good", "wn1", "exit 3"]
    )
    page.get_by_role("link", name="Show more").click()
    expect(rows).to_have_count(30)
    assert SECRET in exhibit.run("report", 12).stdout and SECRET not in page.content()

    for job, node in (("529.0", "fit29"), ("507", "fit7")):
        page.get_by_role("searchbox").fill(job)
        expect(rows.locator("th")).to_have_text([node])
        expect(page.locator("tr.pool th")).to_have_text(["Good"])
    page.get_by_role("searchbox").fill("111.0")
    expect(page.locator("summary b")).to_have_text(["Hole"])
    expect(rows).to_have_count(0)
    assert page.errors == []


def test_plain_jobs_have_no_node_column(exhibit, visit, tmp_path):
    failed_dag(exhibit, tmp_path, [""], cluster=500, plain=True)
    page = visit()

    page.get_by_text("All 4 failed.").click()

    expect(page.locator("#failed thead th")).to_have_text(["Job", "Pool", "Host", "Cause"])
    expect(page.locator("[open] th")).to_have_text(["Job", "Host", "Started", "Ended with"])
    expect(page.locator("[open] tbody tr").first.locator("td")).to_have_count(4)


@pytest.mark.parametrize("is_report", [False, True], ids=["page", "report"])
def test_a_narrow_window_has_the_whole_timeline(exhibit, visit, tmp_path, is_report):
    black_hole(exhibit)
    page = visit(viewport={"width": 380, "height": 700})
    if is_report:
        exhibit.run("report", 12, "--html", file := tmp_path / "report.html")
        page.goto(file.as_uri())
    ticks = [f"thead .chart span:nth-child({n})" for n in (1, 2, 3)]

    for scrolled in (0, 300):
        page.get_by_role("region", name="Pools").evaluate(f"it => it.scrollLeft = {scrolled}")
        chart, first, middle, last = boxes(page, ".chart svg", *ticks)

        assert 0 < chart["left"] < 40 and 340 < chart["right"] < 380
        assert (first["left"], last["right"]) == pytest.approx((chart["left"], chart["right"]))
        assert first["right"] + 20 < middle["left"] < middle["right"] < last["left"] - 20
    assert page.evaluate("document.body.scrollWidth <= innerWidth")


def test_a_decision_whose_evidence_warrants_no_ticket_gives_none(exhibit, visit):
    black_hole(exhibit)
    page = visit()
    decision = page.locator("details", has_text="It alone fails.")

    decision.locator("summary").click()
    decision.get_by_role("button", name="Copy ticket").click()

    expect(decision.locator("output")).to_contain_text("No ticket is due.")
    assert exhibit.run("explain", 12, "sick7").stdout.startswith("No ticket is due.")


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


def test_it_stays_on_its_dag_and_tells_dags_and_their_states_apart(exhibit, visit):
    long = "a_very_long_analysis_of_many_things_{}.dag".format
    first = black_hole(exhibit, name="monday/work.dag")
    page = visit()

    exhibit.add_dag(13, "tuesday/work.dag").note(held=1)
    exhibit.add_dag(14, long("x")).end(exit_code=None, removed=True)
    exhibit.add_dag(15, long("y"), plain=True)

    expect(page.locator("nav a")).to_have_text(
        [
            f"{long('y')} Cluster 15 · running",
            "tuesday/work.dag DAG 13 · held",
            "monday/work.dag DAG 12 · running",
            f"{long('x')} DAG 14 · removed",
        ]
    )
    expect(page).to_have_title("DAG 12 · monday/work.dag · dagwarden")
    is_whole = "all => all.every(each => each.scrollWidth <= each.clientWidth)"
    assert page.locator("nav a, nav b").evaluate_all(is_whole)
    assert page.url.endswith(f"?dag={first.key}")
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_contain_text("DAG 12")


def test_scrolling_focus_and_typing_outlast_updates_that_reorder_the_table(exhibit, visit):
    dag = black_hole(exhibit)
    many_pools(dag, 10)
    page = visit(viewport=NARROW)
    table, search = page.get_by_role("region", name="Pools"), page.get_by_role("searchbox")
    search.fill("o")
    expect(page.locator("tr.pool")).to_have_count(2)
    page.keyboard.press("Escape")
    expect(page.locator("tr.pool")).to_have_count(13)
    page.keyboard.press("Tab")
    table.evaluate("table => { table.scrollLeft = 200; scrollTo(0, 300) }")
    place = "table => [table.scrollLeft, scrollY]"

    dag.fail("site00009", 5)
    dag.decide("site00009", "excluded")

    expect(page.locator("tr.pool th").first).to_have_text("site00009")
    expect(table).to_be_focused()
    assert table.evaluate(place) == [200, 300]
    assert page.evaluate("document.body.scrollWidth <= innerWidth")
    search.press_sequentially("site0")
    dag.succeed("site0new")
    expect(row(page, "site0new")).to_be_visible()
    expect(search).to_be_focused()
    expect(search).to_have_value("site0")
    assert page.errors == []


def test_a_selection_stays_while_updates_go_on_or_a_note_says_that_they_wait(exhibit, visit):
    dag = black_hole(exhibit)
    page = visit()
    paused = page.get_by_text("Updates are paused")
    page.get_by_text("All 4 failed.").click()
    page.get_by_role("cell", name="node110").dblclick(position={"x": 20, "y": 8})

    dag.decide("Good", "probation")
    expect(page.locator("summary")).to_have_count(3)
    assert selection(page) == "node110"
    expect(paused).to_be_hidden()

    drag_across(page, row(page, "Mixed").locator("th div"))
    dag.fail("Mixed", 7)
    dag.decide("Mixed", "excluded")
    expect(page.locator("tr.pool th").first).to_have_text("Mixed")
    assert selection(page) == "Mixed"

    successes = page.locator(".tiles b").first
    successes.select_text()
    dag.succeed("Good")
    expect(paused).to_be_in_viewport()
    assert selection(page) == "11"
    page.get_by_role("button", name="Resume").click()
    expect(successes).to_have_text("12")
    expect(paused).to_be_hidden()


def test_a_decision_that_is_being_read_stays_and_gives_its_ticket_without_stderr(exhibit, visit):
    dag = black_hole(exhibit)
    dag.keep_stderr(dag.attempt("Hole", "failure"), SECRET)
    page = visit()
    decision = page.locator("details", has_text="All 4 failed.")
    decision.locator("summary").click()
    drag_across(page, decision.locator("summary b"))
    assert selection(page) == "Hole"
    expect(decision).to_have_attribute("open", "")
    page.evaluate("getSelection().removeAllRanges(); document.activeElement.blur()")

    for number in range(25):
        dag.decide(f"site{number}", "excluded")

    expect(page.get_by_text("6 earlier decisions")).to_be_visible()
    decision.get_by_role("button", name="Copy ticket").click()
    expect(decision.locator("output")).to_have_text("Copied")
    text, explained = copied(page), exhibit.run("explain", 12, "Hole").stdout
    assert text.startswith("3 different jobs failed at Hole")
    assert f"DAG 12, on the access point {exhibit.home.host}." in text
    assert text == re.sub(rf"\nStderr of .*\n  > {SECRET}\n", "", explained) != explained
    for path in ("/?all=1", "/metrics", "/report.js", "/report.html"):
        assert SECRET not in exhibit.ask(path).text
    assert exhibit.ask(f"/ticket?dag={dag.key}&place=none").status == 404


def test_the_search_finds_what_the_evidence_names_and_escape_clears_it(exhibit, visit):
    dag = black_hole(exhibit)
    for number in range(8):
        dag.decide("Mixed", "excluded", host=f"wn{number}")
    page = visit()
    page.get_by_text("All 4 failed.").click()

    for name in ("bad1", "node111"):
        page.get_by_role("searchbox").fill(name)
        expect(page.locator("tr.pool th")).to_have_text(["Hole"])
        expect(page.locator("summary")).to_have_count(1)
        page.get_by_role("searchbox").fill("wn7")
        expect(page.locator("tr.host th").first).to_have_text("wn7")
    page.get_by_role("heading", level=1).click()
    page.keyboard.press("Escape")

    expect(page.locator("tr.pool")).to_have_count(3)
    expect(page.get_by_role("searchbox")).to_have_value("")
    expect(page.get_by_role("cell", name="node110")).to_be_visible()
    assert "find" not in page.url


def test_a_service_that_is_slow_to_start_shows_the_banner_and_delays_no_update(exhibit, visit):
    many_pools(black_hole(exhibit), 20)
    exhibit.serve_from_a_process()
    page = visit(viewport=NARROW)
    page.evaluate(
        """() => {
          scrollTo(0, document.body.scrollHeight);
          const set = setTimeout;
          window.pauses = [];
          window.setTimeout = (task, ms) => {
            if (task.name === "keepCurrent") pauses.push(ms);
            return set(task, ms === 10000 ? 1000 : ms); // the wait before the banner
          };
        }"""
    )

    exhibit.exporter.send_signal(signal.SIGSTOP)
    expect(page.get_by_role("alert")).to_be_in_viewport()
    exhibit.exporter.send_signal(signal.SIGCONT)

    expect(page.get_by_role("alert")).to_be_hidden()
    assert set(page.evaluate("pauses")) == {2000}
