"""Which checks a run meets, where they run, and whose failure it is."""

import json

import pytest

from gitledger.runner import load_settings
from tests.runner.test_settings import publish


def on_the_base(clone, **lists):
    publish(clone, "[run]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in lists.items()))


@pytest.mark.parametrize("leftover", ["os.mkdir('uploads')", "edit('uploads')"], ids=["empty folder", "ignored file"])
def test_a_pass_that_rests_on_what_git_does_not_keep_is_none(world, mac, script, run, leftover):
    mac.commit({".gitignore": "/uploads\n"})
    needs = "'uploads' in Path('src/auth.py').read_text()"
    says = "print('at', os.path.abspath('src/auth.py'))"
    on_the_base(mac, check=[script(f"{says}; sys.exit({needs} and not os.path.exists('uploads'))")])
    base, agent = world.git("rev-parse", "main"), script(f"{leftover}; edit(text='# uploads')")

    ended = run(mac, mac.ready_task("src/auth.py"), agent, rounds=1)

    assert (ended.state, ended.code, ended.fault) == ("parked", "check_failed", "task")
    assert ended.output.strip() == "at src/auth.py"
    assert world.git("rev-parse", "main") == base


def test_a_machine_adds_checks_and_cannot_remove_the_bases(mac):
    on_the_base(mac, check=["git base", "git both"])
    mac.git("config", "polaris.run.check", "git config")

    for flag, more in (("", []), (["git both", "git flag"], ["git flag"])):
        checks = load_settings(mac.api(), agent="git", check=flag).checks
        assert [*map(str, checks)] == ["git base", "git both", "git config", *more]


def test_settings_that_were_read_before_the_base_got_a_check_do_not_hide_it(world, mac, script):
    polaris = mac.api()
    settings = load_settings(polaris, agent=script("edit()"), rounds=1)
    on_the_base(mac, check=[script("sys.exit('round' in Path('src/auth.py').read_text())")])

    assert polaris.run(mac.ready_task("src/auth.py"), settings, merge=True).runs[0].code == "check_failed"


@pytest.mark.parametrize("needs_it", ["check", "setup"])
def test_an_outage_parks_nothing_and_costs_no_second_turn(world, mac, script, run, tmp_path, needs_it):
    service = script("sys.exit((outside / 'down').exists())")
    on_the_base(mac, **{"check": [script("pass")], needs_it: [service]})
    task, agent = mac.ready_task("src/auth.py"), script("edit()")
    (tmp_path / "down").touch()

    ended = run(mac, task, agent, merge=False, rounds=1)

    assert (ended.state, ended.code, ended.fault) == ("released", "base_red", "machine")
    (tmp_path / "down").unlink()
    assert (run(mac, task, agent).state, len(agent.calls)) == ("done", 1)


def test_conflict_markers_go_back_to_the_agent(world, mac, script, run):
    marked = "'<' * 7 + ' ours\\na\\n' + '=' * 7 + '\\nb\\n' + '>' * 7 + ' theirs\\n'"
    agent = script(f"Path('docs/guide.md').write_text({marked} if round == 1 else 'Title\\n=======\\n')")

    assert run(mac, mac.ready_task("docs/guide.md"), agent).state == "done"
    assert "docs/guide.md:1" in agent.calls[1]["given"]
    assert world.git("show", "main:docs/guide.md") == "Title\n======="
