"""The manual's examples run, its links lead somewhere, and its tables keep up with the code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gitledger.format.policy import Policy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
STAND_INS = {
    "pytest": "test -f README.md",
    "make": "pytest",
    "claude": """
        case $POLARIS_TASK in
            task-001) echo "Run pytest." >> README.md ;;
            task-002) mkdir migrations && echo "create table orders (id int);" > migrations/1.sql ;;
            task-003) git polaris ask task-003 "Within how many days?" ;;
        esac
        echo '{"type": "result", "subtype": "success", "total_cost_usd": 0.5}'
    """,
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def having(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


@pytest.fixture
def stand_ins(tmp_path_factory, monkeypatch):
    """The agent and the check that the first hour names."""
    folder = tmp_path_factory.mktemp("bin")
    for name, script in STAND_INS.items():
        (folder / name).write_bytes(f"#!/bin/sh\n{script}\n".encode())
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.mark.slow
@having("sh")
def test_the_shell_examples_run(request, world, stand_ins, page):
    starts_the_ledger = page.name == "quickstart.md"
    mac = world.clone("mac") if starts_the_ledger else request.getfixturevalue("mac")
    if starts_the_ledger:
        mac.git("rm", "--quiet", ".polaris.toml")
        mac.commit({"Makefile": "test:\n\tpytest\n"})
        mac.git("push", "--quiet")
    run_examples(mac, page)


def run_examples(mac, page):
    script = "".join(blocks(page, "sh"))
    script = re.sub(r"(?m)^(.*?) +# exit (\d+)$", r'code=0; \1 || code=$?; test "$code" = \2', script)
    done = subprocess.run(
        ["sh", "-exc", script], cwd=mac.path, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_leaving_removes_all_of_ours_and_loses_nothing_of_the_users(world, mac):
    settings = {
        ".mcp.json": '{\n  "mcpServers": {\n    "db": {}\n  }\n}\n',
        ".claude/settings.json": '{"model": "x"}',
        ".codex/config.toml": "# Ours.\n[tui]\nx = 1\n",
    }
    mac.commit(settings)
    mac.git("config", "polaris.sandbox.env", "MINE")
    files = set(mac.git("ls-tree", "-r", "HEAD").splitlines())
    hook = mac.path / ".git/hooks/commit-msg"
    hook.write_text("#!/bin/sh\ntrue\n")
    hook.chmod(0o755)
    for command in ("connect claude", "connect codex", "init --ci"):
        mac.run(*command.split())
    mac.commit({})
    mac.git("push", "--quiet")
    mac.run("run", mac.ready_task("src/"), "--", "sh", "-c", "echo half > src/new.py; exit 1", exit=1)
    mac.write({"README.md": "not committed\n"})

    run_examples(mac, ROOT / "docs/leaving.md")

    assert [line.split("\t")[1] for line in files ^ set(mac.git("ls-tree", "-r", "origin/main").splitlines())] == [
        ".polaris.toml"
    ]
    assert (hook.read_text(), os.listdir(hook.parent)) == ("#!/bin/sh\ntrue\n", ["commit-msg"])
    assert mac.git("status", "--porcelain") == "M README.md"
    traces = [mac.git("ls-remote", "origin"), mac.git("for-each-ref"), mac.git("config", "--local", "--list")]
    assert [text for text in traces if "polaris" in text.replace(str(world.path), "")] == []
    assert not (mac.path / ".git/polaris").exists() and not mac.path.with_name("mac.runs").exists()
    [kept] = mac.git("branch", "--list", "--format=%(refname)", "kept/*").split()
    assert mac.git("show", f"{kept}:src/new.py") == "half"
    saved = mac.path.with_name("mac.polaris")
    assert "MINE" in (saved / "config.txt").read_text() and "task-001" in (saved / "tasks.json").read_text()


@having("python")
def test_the_python_examples_run(mac, page):
    script = "".join(blocks(page, "python"))
    done = subprocess.run([sys.executable, "-c", script], cwd=mac.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_link_leads_to_a_page_and_a_heading_and_the_readme_lists_every_page():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                    page.name
                )
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_policy_key_is_documented():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert [key for key in vars(Policy()) if f"`{key}`" not in page] == ["revision"]
