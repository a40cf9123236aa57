"""Other work lands while a run is under way."""

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def lands(linux):
    """A script's line that pushes to the base what `linux` has committed."""

    def lands(files):
        linux.commit(files, "Somebody else's work")
        return f"subprocess.run(['git', 'push', '-q'], cwd={str(linux.path)!r}, check=True)"

    return lands


def test_a_conflict_is_handed_to_the_agent(world, mac, script, run, lands):
    mac.run("hooks", "install")
    agent = script(
        f"if round == 1: edit(); {lands({'src/auth.py': '# theirs', 'README.md': '# theirs'})}\n"
        "if round == 3: assert '<<<<<<<' in Path('src/auth.py').read_text(); Path('src/auth.py').write_text('# both')"
    )
    ended = run(mac, mac.ready_task("src/auth.py"), agent)

    assert (ended.state, ended.round) == ("done", 3)
    assert "conflicts with main in src/auth.py" in agent.calls[1]["given"]
    assert (world.git("show", "main:src/auth.py"), world.git("show", "main:README.md")) == ("# both", "# theirs")


def test_the_checks_see_a_base_that_moved_while_the_agent_worked(mac, script, run, lands):
    check = script("assert Path('README.md').read_text() == '# theirs'")
    agent = script(f"edit(); {lands({'README.md': '# theirs'})}")

    assert run(mac, mac.ready_task("src/auth.py"), agent, check=[check]).state == "done"
    assert len(check.calls) == 1


def test_two_changes_that_fail_only_together_are_not_merged(world, mac, script, run, lands):
    together = "Path('README.md').read_text() == '# theirs' and 'round' in Path('src/auth.py').read_text()"
    check = script(f"{lands({'README.md': '# theirs'})}; sys.exit({together})")
    ended = run(mac, mac.ready_task("src/auth.py"), script("edit()"), check=[check], rounds=1)

    assert (ended.state, ended.code, len(check.calls)) == ("parked", "check_failed", 3)
    assert world.git("log", "-1", "--format=%s", "main") == "Somebody else's work"


def test_a_change_that_the_base_has_gained_meanwhile_is_not_merged_again(mac, script, run, lands):
    agent = script(f"Path('src/auth.py').write_text('# same'); {lands({'src/auth.py': '# same'})}")

    assert run(mac, mac.ready_task("src/auth.py"), agent).code == "no_changes"


def test_a_conflict_that_arises_in_review_sends_the_task_back_to_an_agent(world, mac, linux, script, run, work_off):
    run(mac, mac.ready_task("src/auth.py"), script("edit()"), merge=False)
    linux.commit({"src/auth.py": "# theirs"})
    linux.git("push")

    assert work_off(linux, script("Path('src/auth.py').write_text('# both')")).merged == ["task-001"]
    assert world.git("show", "main:src/auth.py") == "# both"


def test_while_other_tasks_are_under_way_a_moved_base_is_checked_only_at_the_landing(mac, script, run, lands):
    mac.start_task("src/cart.py")
    check = script(lands({"README.md": "# theirs"}))
    ended = run(mac, mac.ready_task("src/auth.py"), script("edit()"), check=[check])

    assert (ended.state, len(check.calls)) == ("done", 2)
    assert mac.api().status(ended.task).pull_request.commits == 1
