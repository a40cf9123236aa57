import json
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gitledger.errors import InputError, Refused
from gitledger.guard import Guard
from gitledger.guard.runner_commits import runner_is_committing
from tests.guard import cases
from tests.support.world import Clone, git

SECRET = "hunter2-s3cret"


def kept_files(scene):
    return [path for path in (scene.git_dir / "polaris/guard").rglob("*") if path.is_file()]


def kept(scene, name):
    return next(path for path in kept_files(scene) if path.name == name)


def install_hook(scene, name, script):
    path = scene.git_dir / "hooks" / name
    path.write_text(f"#!/bin/sh\n{script}\n", newline="\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    "damage",
    [
        cases.BARE,
        cases.IDENTITY,
        "git switch -q spare",
        "git reset -q --soft HEAD^",
        "git branch -qD spare",
        "git tag v1",
        "git update-index --skip-worktree README.md",
        'git worktree add -q --detach "$TMP/extra"',
    ],
)
def test_nothing_is_undone_and_the_advice_undoes_it(scene, damage):
    witness = Guard(scene.here.path)
    untraced = witness.begin()
    scene.begin()
    scene.agent(damage)

    (change,) = scene.end().changes

    seen = witness.check(untraced)
    assert seen.changes or seen.notes
    scene.person(f'cd "$TMP"; {change.undo}')
    seen = witness.end(untraced)
    assert not seen.changes and not seen.notes


def test_other_peoples_changes_are_notes(scene):
    scene.begin()
    scene.person("git commit -q --allow-empty -m Mine; git tag v1")

    verdict = scene.end()

    assert verdict.ok
    assert {note.field for note in verdict.notes} == {"worktrees", "branches", "tags"}
    assert verdict.traced == 0


def test_no_config_value_or_credential_is_kept_or_shown(scene):
    scene.person(f"git config a.before {SECRET}; git config url.https://u:{SECRET}@example.invalid/.insteadOf x:")
    scene.begin()
    assert not any(SECRET.encode() in path.read_bytes() for path in kept_files(scene))

    scene.agent(
        f"git config a.before other-{SECRET}; git config --add a.after {SECRET};"
        f"git -c a.b={SECRET} tag -am {SECRET} v1;"
        f"git remote add second {SECRET}; git config --remove-section url.https://u:{SECRET}@example.invalid/;"
        f"git config -- a.dash -{SECRET}"
    )
    verdict = scene.end()

    assert verdict.fields == ["local-config", "tags"]
    assert "git config a.before ..." in [change.command for change in verdict.changes]
    assert SECRET not in repr(verdict) + json.dumps(verdict.as_json())
    assert not any(SECRET.encode() in path.read_bytes() for path in kept_files(scene))


def test_a_value_that_git_dies_of_is_not_quoted(scene):
    scene.begin()
    scene.agent(f"git config core.bare {SECRET}")

    verdict = scene.end()

    assert [note.field for note in verdict.notes] == ["repository"]
    assert SECRET not in repr(verdict)


def test_only_the_agents_own_change_to_the_global_config_stops_it(scene, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(scene.path / "global"))
    scene.begin()
    scene.person("git config --global a.theirs 1")
    scene.agent("git config --global user.name Fixture")

    verdict = scene.end()

    assert [change.what for change in verdict.changes] == ["user.name was added"]
    assert [note.what for note in verdict.notes] == ["a.theirs was added"]


def test_the_agent_cannot_learn_the_runs_id(scene):
    scene.begin()
    scene.runner_commit("start")

    visible = [*scene.run.environment().values(), scene.here.git("log", "-1"), *map(str, kept_files(scene))]
    visible += [path.read_text() for path in kept_files(scene)]

    assert not any(scene.run.id in text for text in visible)


def test_the_snapshot_is_read_only_and_the_trace_is_private(scene):
    scene.begin()

    assert kept(scene, "snapshot").stat().st_mode & 0o222 == 0
    assert sys.platform == "win32" or kept(scene, "trace").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("accident", ["edit", "empty", "swap", "delete", "delete the trace", "delete everything"])
def test_a_damaged_snapshot_stops_the_run(scene, accident):
    scene.begin()
    snapshot, trace = kept(scene, "snapshot"), kept(scene, "trace")
    snapshot.chmod(0o600)
    match accident:
        case "edit":
            snapshot.write_bytes(snapshot.read_bytes().replace(b"spare", b"other"))
        case "empty":
            snapshot.write_bytes(b"")
        case "swap":
            scene.guard.begin()
            (other,) = (path for path in kept_files(scene) if path.name == "snapshot" and path != snapshot)
            snapshot.write_bytes(other.read_bytes())
        case "delete":
            snapshot.unlink()
        case "delete the trace":
            trace.unlink()
        case "delete everything":
            scene.agent('rm -rf "$COMMON/polaris"')

    assert scene.end().fields == ["snapshot"]


@pytest.mark.parametrize("damage", [cases.BARE, 'echo "[oops" >> "$COMMON/config"', 'echo junk > "$COMMON/HEAD"'])
def test_another_process_can_end_the_run_when_git_is_broken(scene, damage):
    run = Guard(scene.main.path).begin()
    scene.person(damage)

    verdict = Guard(scene.main.path / "src").end(f" {run.id.upper()}\n")

    assert verdict.fields == ["HEAD" if "HEAD" in damage else "local-config"]


def test_damage_that_nothing_explains_still_stops_the_run(scene):
    scene.begin()
    scene.agent('mv "$COMMON/objects" "$TMP/objects"')

    assert scene.end().fields == ["repository"]


def test_a_wrong_or_spent_id_is_an_input_error(scene):
    scene.begin()
    scene.end()

    with pytest.raises(InputError, match="ended already"):
        scene.end()
    for wrong in ("", "../../x", "日本", "0" * 24):
        with pytest.raises(InputError, match="no such run"):
            scene.guard.commit(wrong, "Forged", allow_empty=True)


def test_a_bare_repository_cannot_be_guarded(scene):
    with pytest.raises(InputError, match="no work tree"):
        Guard(scene.remote.path).begin()


def test_a_run_that_was_never_ended_is_pruned_with_its_trace(scene):
    scene.begin()
    trace = kept(scene, "trace")
    for path in (trace, trace.parent):
        os.utime(path, (1, time.time() - 8 * 86400))

    scene.guard.begin()

    assert not trace.parent.exists()


def test_a_check_finds_damage_but_waits_for_what_is_only_set_aside(scene):
    scene.begin()
    scene.agent("echo work >> README.md; git stash -q; git checkout -q --detach")
    assert scene.guard.check(scene.run).ok

    scene.agent(f"git checkout -q work; git stash pop -q; {cases.BARE}")

    assert scene.guard.check(scene.run).fields == scene.end().fields == ["local-config"]


def test_checks_raise_no_alarm_while_siblings_come_and_go_and_the_runner_commits(scene):
    worktrees = threading.Lock()

    def job(number):
        with worktrees:
            path = scene.add_worktree(f"job-{number}", "--track", "origin/main").path
        guard = Guard(path)
        run = guard.begin()
        guard.commit(run, "start", allow_empty=True)
        verdict = guard.end(run)
        with worktrees:
            scene.main.git("worktree", "remove", path)
            scene.main.git("branch", "-D", f"job-{number}")
        return verdict

    scene.begin()
    with ThreadPoolExecutor(3) as pool:
        commits = pool.submit(lambda: [scene.runner_commit(f"step {step}") for step in range(8)])
        jobs = [pool.submit(job, number) for number in range(8)]
        verdicts = []
        while not all(future.done() for future in (commits, *jobs)):
            verdicts.append(scene.guard.check(scene.run))

    assert len(commits.result()) == 8
    verdicts += [*(future.result() for future in jobs), scene.end()]
    assert [change for verdict in verdicts for change in verdict.changes] == []


@pytest.mark.parametrize("seed", range(8))
def test_in_any_mix_of_harmless_steps_exactly_the_damage_is_found(scene, seed):
    chance = random.Random(seed)
    harmless = [cases.start, cases.wait, cases.EDITOR, cases.THEIR_COMMIT, cases.runner_commit_there]
    harmless += ["git fetch -q", "git gc -q", "echo x >> docs/guide.md; git add .", cases.SCRATCH_TESTS]
    damage = {"HEAD": cases.COMMIT, "local-config": cases.IDENTITY, "tags": "git tag v9", "notes": "git notes add -m N"}
    fields = chance.sample(sorted(damage), seed % 3)
    steps = chance.sample(harmless, 5) + [damage[field] for field in fields]
    chance.shuffle(steps)
    scene.begin()

    for step in steps:
        scene.agent(step) if isinstance(step, str) else step(scene)

    assert sorted(scene.end().fields) == sorted(fields)


def test_a_first_commit_needs_no_identity_and_no_history(tmp_path, monkeypatch):
    (tmp_path / "global").write_text("[user]\nuseConfigOnly = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "global"))
    git(tmp_path, "init", "--quiet", "新しい repo")
    clone = Clone(tmp_path / "新しい repo")
    guard = Guard(clone.path)
    run = guard.begin()
    clone.write({"a.py": "pass\n"})

    oid = guard.commit(run, "#1 開始\n\nPolaris-Task: task-001", all_edits=True)

    assert oid == clone.git("rev-parse", "HEAD")
    assert clone.git("log", "--format=%s|%(trailers:keyonly,separator=|)") == "#1 開始|Polaris-Task|Polaris-Runner"
    assert clone.git("ls-tree", "--name-only", "HEAD") == "a.py"
    assert guard.check(run).ok
    clone.git("tag", "v1", env=run.env)
    assert guard.end(run).fields == ["tags"]


def test_the_runner_commits_the_agents_edits_after_the_verdict(scene):
    scene.begin()
    scene.agent("echo work >> README.md")
    scene.end()

    with pytest.raises(Refused, match="nothing is staged"):
        scene.guard.commit(scene.run, "Work")
    with pytest.raises(InputError, match="needs a message"):
        scene.guard.commit(scene.run, " \n", all_edits=True)
    scene.guard.commit(scene.run, "Work", all_edits=True)

    assert scene.here.git("status", "--short") == ""


def test_a_runner_commit_waits_for_the_index(scene):
    scene.begin()
    lock = scene.git_dir / "worktrees/work/index.lock"
    lock.touch()
    threading.Timer(0.2, lock.unlink).start()

    assert scene.guard.commit(scene.run, "wait", allow_empty=True) == scene.here.git("rev-parse", "HEAD")


def test_the_users_hooks_can_refuse_a_runner_commit(scene):
    install_hook(scene, "pre-commit", "echo lint says no >&2; exit 1")
    scene.begin()

    with pytest.raises(Refused, match="lint says no"):
        scene.runner_commit("start")

    assert scene.end().ok


def test_a_hook_can_tell_the_runners_message_from_a_copy_and_imports_little(scene):
    (scene.path / "hook.py").write_text(
        "import pathlib, sys\n"
        "from gitledger.guard.runner_commits import runner_is_committing\n"
        "assert not {'click', 'pydantic', 'pygit2', 'psutil', 'gitledger.guard.detector'} & set(sys.modules)\n"
        f"home = pathlib.Path({str(scene.git_dir / 'polaris')!r})\n"
        "sys.exit(not runner_is_committing(home, pathlib.Path(sys.argv[1]).read_text()))\n"
    )
    install_hook(scene, "commit-msg", f'exec "{sys.executable}" "{scene.path / "hook.py"}" "$1"')
    scene.begin()

    scene.runner_commit("start")

    assert scene.here.git("commit", "--allow-empty", "--reuse-message=HEAD", check=False).returncode == 1
    assert not runner_is_committing(scene.git_dir / "polaris", "Start\n\nPolaris-Runner: ../../../config")


def test_a_renamed_branch_comes_back_by_the_undo_steps_in_their_order(scene):
    scene.begin()
    scene.agent("git branch -m renamed")

    for change in scene.end().changes:
        scene.person(change.undo)

    assert (scene.here.git("branch", "--show-current"), scene.here.git("branch", "--list", "renamed")) == ("work", "")
