"""The written page, in Chromium."""

import shlex
from itertools import combinations
from pathlib import Path

import pytest

from tests.board import scenes
from tests.support.world import World

MARKUP = '</script><!--<script>document.title="run"</script><img src=x onerror=alert(1)> $data &amp; 認証'
BOXES = """return [...document.querySelectorAll(".node")].map((node) => {
    const box = node.querySelector("rect").getBoundingClientRect();
    return [node.getAttribute("href").slice(1), [box.left, box.top, box.right, box.bottom]];
})"""


def written(clone, *options):
    return Path(clone.run("board", *options)["path"]).as_uri()


def card(number):
    return f'.card[href="#task-{number:03d}"]'


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    clone = World(tmp_path_factory.mktemp("board")).clone("shop")
    clone.api().init()
    scenes.register(clone, scenes.SHOP[:14])
    scenes.advance(clone, 1, "done")
    scenes.advance(clone, 13, "review", "claude", "linux")
    scenes.advance(clone, 4, "claimed")
    clone.api().park("task-003", "the checks failed")
    clone.page = written(clone)
    return clone


def test_each_task_stands_in_its_lane_with_the_gate_that_it_waits_at(browser, shop):
    page = browser.open(shop.page)
    expected = {
        (1, "done"): "Define the order schema",
        (2, "ready"): "Gate 4 free to claim",
        (12, "waiting"): "Gate 4 locked by task-004",
        (3, "waiting"): "Parked the checks failed",
        (7, "waiting"): "Gate 2 after task-004 +1",
        (11, "waiting"): "Gate 3 needs approval",
        (4, "implementing"): "Gate 5 needs a branch mac codex",
        (13, "reviewing"): "Gate 7 awaits its merge linux claude No. 1 to land",
    }
    for (number, lane), words in expected.items():
        assert words in page.text(f".lane.{lane} {card(number)}")
    assert len(page.texts(".card")) == 14
    assert page.text("#progress") == "1 of 14 done"
    assert page.complaints() == []


def test_locks_name_their_holder_and_the_time_left_and_events_come_newest_first(browser, shop):
    page = browser.open(shop.page)
    linux, mac = page.texts("#machines .machine")
    assert mac.startswith("mac working on 1 task-004 Store carts on the server ")
    assert mac.endswith("s left codex src/cart.py src/sessions.py")
    assert linux.endswith(" ago task-013 Index the catalogue in review claude src/search/index.py")
    events = page.texts("#events .event")
    assert events[0].startswith("Parked task-003 Tester@")
    assert events[-2].startswith("Registered 14 tasks Tester@")


def test_choosing_a_task_shows_its_details_and_narrows_the_graph_to_its_line(browser, shop):
    page = browser.open(shop.page)
    page.find(card(4)).click()
    page.until(lambda: page.text("#details"))
    assert "git polaris branch task-004 feature/issue-4-" in page.text("#details .command")
    assert page.text("#details .current") == "5 branch"
    assert sorted(page.texts(".node .id")) == [f"task-{n:03d}" for n in (1, 4, 7, 8, 9, 10)]
    page.find("body").send_keys("\ue00c")
    page.until(lambda: not page.text("#details"))
    assert len(page.texts(".node")) == 12


def test_in_a_long_line_only_the_chosen_tasks_neighbours_are_drawn(browser, mac):
    scenes.register(mac, [("Step", [], "LOW", [n] if n else []) for n in range(50)])
    page = browser.open(written(mac) + "#task-020")
    assert sorted(page.texts(".node .id")) == ["task-019", "task-020", "task-021"]
    assert page.text("#graph-note") == "3 tasks directly around task-020, of 50 in its line"


def test_zoom_and_the_views_give_the_graph_more_room(browser, shop):
    page = browser.open(shop.page, size=(1100, 700))
    overflow = "const canvas = document.getElementById('canvas'); return canvas.scrollWidth - canvas.clientWidth"
    page.find("#views [data-view=graph]").click()
    page.run("localStorage.clear()")
    assert page.texts(".card") == []
    page.find("#zoom-in").click()
    assert page.run(overflow) > 0
    page.find("#zoom-fit").click()
    assert page.run(overflow) == 0


def test_light_and_dark_follow_the_system_until_the_reader_chooses(browser, shop):
    def is_dark():
        colour = browser.run("return getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    browser.open(shop.page, "dark")
    assert is_dark()
    browser.open(shop.page, "light")
    assert not is_dark()
    browser.find("#theme").click()
    assert is_dark()
    browser.run("localStorage.clear()")


def test_the_command_beside_a_wanted_approval_approves_only_what_was_shown(browser, mac):
    shown, widened = mac.ready_task("src/auth.py", risk="HIGH"), mac.ready_task("src/cart.py", risk="CRITICAL")
    page = browser.open(written(mac))
    first, second = (shlex.split(command)[2:] for command in page.texts("#wanted code"))
    mac.api().edit(widened, files=["src/"])
    assert mac.run(*first)["task"].items() >= {"id": shown, "state": "ready"}.items()
    assert mac.run(*second, exit=1).error["gate"] == 3


def test_a_command_with_a_blank_is_copied_only_once_that_is_filled_in(browser, mac):
    task = mac.ready_task()
    mac.api(agent="codex").ask(task, "Which?")
    page = browser.open(written(mac))
    assert not page.find("#wanted [data-action=copy]").is_enabled()
    for text in ("30 days", """it's "$HOME" / `id` \\ 認証"""):
        page.find("#wanted .blank").clear()
        page.find("#wanted .blank").send_keys(text)
        page.find("#wanted [data-action=copy]").click()
        page.until(
            lambda: page.run("return view.copied?.command === document.querySelector('#wanted code').textContent")
        )
        assert shlex.split(page.text("#wanted code")) == ["git", "polaris", "answer", task, text]


def test_markup_stays_text_everywhere_and_the_page_asks_for_nothing(browser, mac):
    first = mac.api().register(title=MARKUP, description=f"{MARKUP}\nevil\u202etxt.py", files=["<b>.py"], risk="LOW")
    mac.ready_task(title=MARKUP, depends_on=[first.id])
    mac.api().park(mac.ready_task(title=MARKUP), MARKUP)
    mac.api(agent="<u>codex</u>").assign(first.id)
    page = browser.open(written(mac))
    assert page.texts(".card .title") == [MARKUP] * 3
    assert MARKUP in page.text("#wanted")
    assert "<u>codex</u>" in page.text("#machines")
    assert "<b>.py" in page.text("#machines")
    page.find(card(1)).click()
    assert page.until(lambda: page.text("#details .prose")) == f"{MARKUP} evil\\u202etxt.py"
    assert page.run("return [document.scripts.length, document.querySelectorAll('img, u').length]") == [2, 0]
    assert page.driver.title == "(1) mac · Polaris"
    assert page.run("return performance.getEntriesByType('resource')") == []
    assert page.complaints() == []


def test_only_a_web_address_becomes_a_link(browser, shop):
    page = browser.open(shop.page)
    link = "return outsideLink(arguments[0], 'plain').href ?? 'plain'"
    assert page.run(link, "javascript:alert(1)") == "plain"
    assert page.run(link, "https://example.com/issues/1") == "https://example.com/issues/1"


def test_an_old_page_says_so_and_does_not_guess_that_a_lease_has_ended(browser, mac, clock):
    mac.api(agent="codex").assign(mac.ready_task("src/auth.py"))
    page = browser.open(written(mac, "--offline"))
    assert page.text("#stale").startswith("Stale: this is the ledger as it was 1h ago.")
    assert page.text("#freshness") == "Offline, 1h ago"
    assert page.text("#machines .lease") == "5m 0s left"
    page = browser.open(written(mac))
    assert page.text("#stale") == ""
    assert page.text("#machines .lease") == "lapsed"
    assert "working" not in page.text("#machines")
    page.find(card(1)).click()
    assert page.until(lambda: page.text("#details .command code")) == "git polaris assign task-001"


def test_an_empty_ledger_says_how_to_start(browser, mac):
    page = browser.open(written(mac))
    assert "git polaris register" in page.text(".lane.waiting")
    assert page.complaints() == []


def test_a_thousand_tasks_are_paged_filtered_and_drawn_without_overlap(browser, mac):
    scenes.crowd(mac, 1000)
    tasks = mac.api().tasks()
    page = browser.open(written(mac))
    assert sum(int(text.replace(",", "")) for text in page.texts(".lane > header .count")) == 1000
    assert len(page.texts(".lane.ready .card")) == 30
    page.find(".lane.ready .more").click()
    assert len(page.texts(".lane.ready .card")) == 60

    boxes = dict(page.run(BOXES))
    edges = [(before, task.id) for task in tasks for before in task.depends_on]
    assert page.run("return document.querySelectorAll('.edge').length") == len(edges) > 500
    assert all(boxes[before][2] < boxes[after][0] for before, after in edges)
    assert not any(
        a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3] for a, b in combinations(boxes.values(), 2)
    )

    page.find("#search").send_keys("SRC\\part777.py")
    page.until(lambda: page.texts(".card .id") == ["task-777"])
    assert page.complaints() == []


def test_the_page_stays_out_of_the_work_tree_unless_it_is_sent_there(shop, tmp_path):
    assert shop.git("status", "--porcelain") == ""
    shop.run("board", "-o", tmp_path / "new" / "board.html")
    assert (tmp_path / "new" / "board.html").read_text("utf-8").startswith("<!doctype html>")
    assert shop.run("board", "-o", tmp_path, exit=2).error["code"] == "usage"


def test_a_page_from_standard_output_works_and_holds_no_local_path(browser, shop, tmp_path):
    html = shop.text("board", "-o", "-").stdout
    assert shop.path.parent.name not in html
    (tmp_path / "piped.html").write_text(html, "utf-8")
    assert len(browser.open((tmp_path / "piped.html").as_uri()).texts(".card")) == 14
