"""No command takes a secret to the remote."""

import shlex

from tests.leaks.made import is_on_remote, password, token


def test_free_text_is_masked_in_the_ledger(world, mac, monkeypatch):
    copied, granted, presets, known = password(), password(), password(), token()
    mac.write({".env": f"DB_PASSWORD={copied}\nDB_HOST=localhost\n"})
    mac.git("config", "polaris.run.copy", ".env")
    mac.git("config", "polaris.sandbox.env", "SHOP_*")
    monkeypatch.setenv("SHOP_LOGIN", granted)
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", presets)
    text, polaris = f"localhost {copied} {granted} {presets} {known}", mac.api(agent="codex")

    task = mac.ready_task("src/auth.py", title=text)
    polaris.append_description(task, f"ssh://git@host {text}")
    polaris.note(task, text)
    polaris.assign(task)
    polaris.release(task, reason=text)
    polaris.ask(task, text)
    mac.api().answer(task, text)
    mac.api().pause(text)

    shown = polaris.status(task)
    assert {shown.title, *(note.text for note in shown.notes)} == {"localhost *** *** *** ***"}
    assert "ssh://git@host localhost ***" in shown.description
    assert not any(is_on_remote(world, each) for each in (copied, granted, presets, known))


def test_pr_create_refuses_a_secret_in_an_earlier_commit_and_its_advice_works(world, mac):
    task, secret = mac.start_task("src/auth.py"), token()
    mac.commit({"src/auth.py": f"\nKEY = '{secret}'\n"})
    mac.commit({"src/auth.py": "KEY = None\n"})

    refused = mac.run("pr", task.id, "--create", exit=1, env={"POLARIS_AGENT": "codex"})

    assert refused.error["code"] == "secret_found"
    assert "src/auth.py:2" in refused.error["message"] and secret not in str(refused)
    mac.git(*shlex.split(refused.error["hint"].partition(",")[0])[1:])
    mac.commit({})
    assert mac.api(agent="codex").pr(task.id, create=True).state == "reviewing"
    assert not is_on_remote(world, secret)
