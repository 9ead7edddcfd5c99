"""Headless Chromium."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from deploy.tools.checkers import program

PATIENCE_MILLISECONDS = 120_000  # only so that a broken run does not hang
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# The page asks for the same pause between updates as ever, and gets an eighth of it.
HURRY = """
const unhurried = setTimeout;
window.setTimeout = (task, ms) => unhurried(task, task.name === "keepCurrent" ? ms / 8 : ms);
"""


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


def open_page(browser, url, **options):
    """The page, with lists of what it has asked for and of the errors that it has met."""
    page = browser.new_page(permissions=["clipboard-read", "clipboard-write"], **options)
    page.set_default_timeout(PATIENCE_MILLISECONDS)
    page.asked, page.errors = [], []
    page.on("request", lambda request: page.asked.append(request.url))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    page.add_init_script(HURRY)
    page.goto(url)
    return page


def copied(page):
    return page.evaluate("navigator.clipboard.readText()")
