"""What a person finds on the board after a night's work, in Chromium."""

import json
import random
from pathlib import Path

import pytest

from gitledger.api import delivery
from gitledger.api.drafts import Draft
from gitledger.board import feed
from gitledger.board import page as picture
from gitledger.board.page import PageData, page
from gitledger.format import paths
from gitledger.ledger.heartbeats import LandingLease
from tests.board import scenes
from tests.forge.hosts import StandInHost
from tests.forge.standin.hub import Hub
from tests.support.world import World

pytestmark = pytest.mark.slow
# Each visible text that reaches past the side of a box that would hide it.
CUT_OFF = """
const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), cut = [];
for (let text; (text = walker.nextNode()); ) {
    if (text.parentElement.closest("#canvas") || !text.parentElement.checkVisibility()) continue;
    const range = document.createRange();
    range.selectNode(text);
    const frame = text.parentElement.closest(".card, .panel, .lane")?.getBoundingClientRect();
    if (frame && range.getBoundingClientRect().right > Math.min(frame.right, innerWidth)) cut.push(text.data);
}
return cut;
"""


def edition(clone):
    return PageData.of(feed.read(clone.api()))


def written(clone):
    path = Path(clone.path, ".git", "board.html")
    path.write_text(page(edition(clone).with_work(clone.api())), "utf-8")
    return path.as_uri()


def found(browser, query):
    browser.run("byId('search').value = arguments[0]; render()", query)
    return browser.texts(".matches .card .id")


def choose(browser, task):
    browser.run("location.hash = arguments[0]", task)
    browser.until(lambda: browser.text("#details header .id") == task)


def assert_shows_the_inbox(browser, polaris):
    items, entries = polaris.inbox(), browser.texts("#wanted .entry")
    assert len(entries) == len(items)
    for item, entry in zip(items, entries, strict=True):
        assert entry.startswith(item.task or "The whole fleet")
        assert item.reason[1:] in entry
        assert item.command in entry


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    clone = World(tmp_path_factory.mktemp("morning")).clone("shop")
    clone.api().init()
    clone.api().set_policy("lease_seconds", 7200)
    scenes.morning(clone)
    lander = clone.api(node="build-linux")
    lease = LandingLease(lander.session.replica, lander.session.actor)
    lease.respect(lander.snapshot())
    lease.take()
    clone.page = written(clone)
    return clone


def test_it_shows_the_machines_the_landing_queue_the_cost_and_what_is_in_a_tasks_way(browser, shop):
    browser.open(shop.page)
    assert browser.text("#lately") == "24 hours 3 days 7 days 3 done 1 sent back 1.5M tokens $4.37+ cost"
    mac, linux, idle = browser.texts(".machine > .row")
    assert (mac, linux) == ("annas-macbook-pro working on 2", "build-linux working on 2, landing")
    assert idle.startswith("ci-runner-eu-west-2 last wrote")
    assert browser.text(".landing") == "2 in the landing queue. build-linux is landing."
    assert browser.texts(".lane.reviewing .id") == ["task-015", "task-013"]
    assert browser.texts(".lane.ready .card")[0].startswith("task-019 #19 P0")
    assert "needs xcode" in browser.text('.card[href="#task-026"]')

    choose(browser, "task-012")
    assert browser.texts("#details h3")[:2] == ["NEXT", "IN THE WAY"]
    assert browser.text("#details .command code") == shop.api().status("task-012").next.command
    first, second = browser.texts("#details .holding")
    assert first.endswith(f"m left {scenes.RUNNER} on build-linux src/sessions.py")
    assert second.endswith("m left runner/run-5be1f08d on annas-macbook-pro src/tax/rates.py")
    choose(browser, "task-018")
    assert browser.text("#details .hold").startswith("Version 9 drops Python 3.9.")
    assert browser.texts("#details .note .badge") == ["note"]
    choose(browser, "task-013")
    assert browser.text("#details .run").endswith("reviewing · 2 rounds · 12m 34s · 200K tokens · $0.62")
    assert browser.complaints() == []


@pytest.mark.parametrize("width", [390, 1280, 1920])
def test_long_names_are_whole_and_the_inbox_is_on_the_first_screen(browser, shop, width):
    browser.open(shop.page, size=(width, 800))
    assert scenes.DEEP in browser.texts("#machines .path")
    assert browser.run("return document.querySelector('#wanted .command').getBoundingClientRect().bottom") < 500
    choose(browser, "task-006")
    assert browser.run(CUT_OFF) == []
    assert browser.run("return document.documentElement.scrollWidth") <= width


def test_on_a_phone_a_match_is_in_sight_and_details_keep_the_readers_place(browser, shop):
    browser.open(shop.page, size=(390, 500))
    browser.find('.card[href="#task-006"]').click()
    browser.until(lambda: browser.text("#details"))
    place = browser.run("return scrollY")
    scroller = "document.querySelector('#details .scroll')"
    assert browser.run(f"{scroller}.scrollTop = 100; return {scroller}.scrollTop") == 100
    choose(browser, "task-012")
    assert browser.run(f"return {scroller}.scrollTop") == 0
    browser.find("[data-action=close]").click()
    assert browser.run("return [scrollY, document.activeElement.hash]") == [place, "#task-006"]
    assert place > 500

    browser.find("#search").send_keys("docs/a.md")
    assert browser.until(lambda: browser.texts(".matches .finding")) == ["implementing holds docs/"]
    assert browser.run("return document.querySelector('.card').getBoundingClientRect().bottom") < 500


def test_the_totals_span_a_weekend_and_a_cost_has_a_plus_only_if_a_turn_gave_none(browser, mac, clock):
    scenes.register(mac, scenes.SHOP[:3])
    clock.advance(-9 * 86400)
    scenes.advance(mac, 1, "review", cost_usd=None, tokens=5)
    clock.advance(6.5 * 86400)
    scenes.advance(mac, 2, "review", cost_usd=2)
    clock.advance(2.5 * 86400)
    scenes.advance(mac, 3, "review", rounds=0)
    browser.open(Path(mac.run("board", "--since", "10d")["path"]).as_uri())
    costs = [browser.texts(".figures b")[-1]]
    for period in ("3d", "24h"):
        browser.find(f"#lately [data-key='{period}']").click()
        costs.append(browser.texts(".figures b")[-1])
    browser.run("localStorage.clear()")
    assert costs == ["$2.00+", "$2.00", "unknown"]
    assert browser.run("return costOf(view.board.runs.slice(1))") == "$2.00"


def test_the_inbox_is_shown_whole_and_nothing_else(browser, mac):
    person, agent = mac.api(), mac.api(agent="codex")
    gone = mac.ready_task()
    mac.ready_task(depends_on=[gone])
    person.cancel(gone, "not needed")
    person.impact_auto(mac.ready_task())
    person.register(title="Blank")
    person.register(title="An agent can weigh this", description="So it is no item.")
    left = agent.branch(agent.assign(mac.ready_task("a.py")).id, "feature/issue-6-work")
    mac.git("switch", "--quiet", "--create", left.branch, "--no-track", "origin/main")
    mac.commit({"a.py": "#\n"})
    delivery.to_review(agent.session, left.id, create=True, will_land=False)
    browser.open(written(mac))
    assert_shows_the_inbox(browser, person)
    assert browser.texts("#wanted .badge") == ["Cancelled dependency", "Unknown impact", "Blank description", "Merge"]

    person.pause("Release day.")
    browser.open(written(mac))
    assert found(browser, "nothing is called this") == []
    assert_shows_the_inbox(browser, person)
    assert (browser.text("#alarms"), browser.complaints()) == ("Paused", [])


def test_on_github_it_links_issues_and_pull_requests_and_asks_for_a_diffs_approval(browser, world, monkeypatch):
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "secret-of-owner")
    with Hub(world.remote) as hub:
        github = StandInHost(world.clone("mac"), hub)
        github.person.set_policy("approve_at", "landing")
        github.person.set_policy("shared_paths", "deploy.py")
        github.person.set_policy("risk_floors", "deploy.py=HIGH")
        task = github.start()
        github.clone.commit({"deploy.py": ""})
        task = github.agent.pr(task.id, create=True)
        github.say(task.pr, "Why <b>now</b>?")
        github.person.sync(mirror=False)
        github.agent.ask(github.register().id, "Which <b>region</b>?")
        requests = len(hub.requests)
        browser.open(written(github.clone) + f"#{task.id}")
        assert len(hub.requests) == requests
        assert browser.text("h1") == hub.repo
        links = browser.run("return [...document.querySelectorAll('#details dl a')].map((each) => each.href)")
        assert links == [task.issue_url, task.pull_request.url]
        assert browser.texts("#details dl a") == [f"#{task.issue}", f"#{task.pr}"]
        assert browser.texts(".hold .badge") == ["commented", "floor"]
        assert "Why <b>now</b>?" in browser.text(".hold")
        assert browser.texts(".file .path") == ["deploy.py"]
        assert browser.texts("[data-decision]") == []
        browser.find("#details header button").click()
        assert_shows_the_inbox(browser, github.person)
        assert browser.texts("#wanted .badge") == ["Approval", "Question"]
        assert browser.text("#wanted").count("--digest") == 1
        assert browser.text(".landing") == ""


def test_search_finds_covering_locks_far_paths_issues_and_old_tasks(browser, mac, monkeypatch):
    monkeypatch.setattr(picture, "FINISHED", 0)
    plans = [
        (420, "Follow up #42", ["docs/a.md"]),
        (42, "Wide", [f"lib/file{number}.py" for number in range(300)]),
        (7, "Prose", ["**/*.md"]),
        (8, "Ancient history", ["docs/"]),
    ]
    mac.api().register_many(
        [Draft(issue=n, title=t, description=f"Word{n}x", files=f, risk="LOW") for n, t, f in plans]
    )
    mac.api(agent="codex").assign("task-003")
    mac.api(agent="codex", node="far-away").release(mac.api(agent="codex", node="far-away").assign("task-002").id)
    mac.ready_task("src/**/*.py", issue=9)
    mac.api().cancel("task-004", "not needed")
    browser.open(written(mac))
    assert found(browser, ".\\Docs\\a.md") == ["task-003", "task-001", "task-004"]
    assert found(browser, "#42") == ["task-002", "task-001"]
    assert found(browser, "lib/file299.py") == ["task-002"]
    assert found(browser, "lib/") == ["task-003", "task-002"]
    assert found(browser, "src/payments") == ["task-003", "task-005"]
    assert found(browser, "retry.py") == ["task-005"]
    assert found(browser, "word8x") == ["task-004"]
    assert found(browser, "far-away") == ["task-002"]
    assert browser.texts(".node.found .id") == ["task-002"]
    assert found(browser, "ancient") == ["task-004"]
    browser.find("#search").send_keys("\n")
    assert browser.until(lambda: browser.text("#details .command code")) == "git polaris status task-004"
    assert browser.complaints() == []

    rng = random.Random(14)

    def path(*names):
        return "/".join(rng.choices(names, k=rng.randint(1, 3)))

    locks = [path("a", "b.c", "*", "**", "?", "*.c", "a*b*") + rng.choice(["", "", "/"]) for _ in range(2000)]
    pairs = [(lock, path("a", "b.c", "ab", "bxc")) for lock in locks]
    expected = [paths.index_of([lock]).covers(file) for lock, file in pairs]
    assert browser.run("return arguments[0].map((pair) => covers(...pair))", pairs) == expected


def test_an_update_changes_only_what_changed_and_keeps_a_click_and_the_focus(browser, mac):
    scenes.register(mac, [*scenes.SHOP, ("Drop the old tables", ["db/drop.sql"], "HIGH", [])])
    browser.open(written(mac))
    ready = browser.texts(".lane.ready .card .id")
    first = browser.texts("#wanted .id")[0]
    button = browser.find("#wanted .entry:nth-child(2) button")
    browser.act().click_and_hold(button).perform()
    mac.api().approve(first)
    mac.api().edit(ready[5], priority=0)
    browser.run("window.before = new Set(document.querySelectorAll('.card, .node, .edge, .entry'))")
    browser.run("accept(arguments[0])", json.loads(edition(mac).message()))
    browser.act().move_to_element(button).release().perform()
    browser.until(lambda: browser.run("return view.copied !== undefined"))
    assert browser.driver.switch_to.active_element == button
    assert first not in browser.texts("#wanted .id")
    assert browser.texts(".lane.ready .card .id")[0] == ready[5]
    new = "[...document.querySelectorAll('.card, .node, .edge, .entry')].filter((each) => !before.has(each))"
    assert browser.run(f"return {new}.length") <= 1

    shuffles = """
        const list = document.body.appendChild(html("div", ""));
        const draw = (keys) => refill(list, [...keys].map((key) => html("button", keyed(key, "key"), key)));
        draw("abcd");
        list.children[2].focus();
        return arguments[0].map((keys) => (draw(keys), list.textContent + document.activeElement.textContent));
    """
    orders = ["cabd", "dbac", "xcy", "ycax", "c"]
    assert browser.run(shuffles, orders) == [keys + "c" for keys in orders]


def test_a_live_board_reads_each_event_once_and_forgets_what_is_old(clock, mac, monkeypatch):
    monkeypatch.setattr(feed, "EVENTS", 2)
    polaris, kept = mac.api(), feed.History()
    task = mac.ready_task()
    polaris.note(task, "One.")
    _, before = kept.read(polaris.snapshot(), clock.now)
    clock.advance(3600)
    polaris.note(task, "Two.")
    latest, after = kept.read(polaris.snapshot(), clock.now)
    assert (latest, after) == feed.History().read(polaris.snapshot(), clock.now)
    assert list(map(id, after[1:])) == list(map(id, before))
    assert kept.read(polaris.snapshot(), clock.now + (7 * 24 - 0.5) * 3600) == (latest, after[:1])
