"""What a live update costs the browser, on a board of 1,000 tasks. It needs Chromium."""

import statistics

from gitledger.board import feed
from gitledger.board.page import PageData, page
from tests.bench.measure import ratio
from tests.board import scenes
from tests.board.browser import Browser
from tests.support.world import World

_FROM_NOTHING = """
for (const id of ["lanes", "wanted", "machines", "events", "canvas"]) byId(id)?.replaceChildren();
graph.groups = new Map();
render();
"""
_PAINTED = "requestAnimationFrame(() => setTimeout(arguments[0]))"


def redraw(folder):
    clone = World(folder).clone("shop")
    polaris = clone.api(agent="codex")
    clone.api().init()
    scenes.crowd(clone, 1000)
    editions = []
    for _ in range(8):
        polaris.assign(polaris.dispatchable().tasks[0].id)
        editions.append(PageData.of(feed.read(polaris)))
    (folder / "board.html").write_text(page(editions[0]), "utf-8")
    browser = Browser(folder / "chromium")
    try:
        browser.open((folder / "board.html").as_uri())
        browser.driver.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})
        whole = _cpu(browser, _FROM_NOTHING)
        updates = []
        for edition in editions[1:]:
            browser.run("window.next = arguments[0]", edition.message())
            updates.append(_cpu(browser, "accept(JSON.parse(next))"))
    finally:
        browser.driver.quit()
    yield ratio(
        "the board's redraw after a claim, at 1,000 tasks (CPU time in Chromium)",
        statistics.median(updates),
        whole,
        "drawing it all",
        0.33,
    )


def _cpu(browser, script):
    """Seconds that the page's thread works, until the result is painted."""

    def so_far():
        browser.driver.execute_async_script(_PAINTED)
        metrics = browser.driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "ThreadTime")

    before = so_far()
    browser.run(script)
    return so_far() - before
