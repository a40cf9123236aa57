"""Any file name that git accepts can be locked, committed, judged, shown and landed."""

import json
import os
import random
import shlex
import sys

import pytest

from gitledger import Refused
from gitledger.format import limits, paths
from gitledger.git.history import path_on_disk, path_text
from gitledger.git.repository import Repository
from tests.hooks.scene import installation
from tests.unattended.conftest import run, script  # noqa: F401
from tests.unattended.scene import bare_task, begun

NAMES = [
    *map(str.encode, ["cafe\u0301.txt", "caf\u00e9.txt", "\u1112\u1161\u11ab.py", "\u202eyp.a"]),
    b"Readme.MD", b"readme.md",
    b"back\\slash.txt", b"a\\..\\b/c.py", b"caf\xe9.py", b"caf\\xe9.py", b"\x83\x65" * 100 + b"/\xff.js",
    b"new\nline.py", b"tab\there", b"bell\a\x1b[31m.md", b"cr\r", b"-rf", b"--help/x.go", b":(top)x", b":/y", b":!z",
    b"*", b"what?.rs", b"[a].py", b"**/x", b"{a,b}.ts", b"a.py,b.py", b"space ", b" ", b"dot.", b'"quoted"', b"~/home",
    b"#x", b"!y", b"$(id)", b"C:/x", b"/".join([b"d" * 200] * 6) + b"/deep.txt",
]  # fmt: skip
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems cannot hold such names")


def names_on_main(world):
    return set(Repository(world.remote).run("ls-tree", "-r", "-z", "--name-only", "main").stdout.split(b"\0"))


def test_every_name_has_a_valid_lock_that_covers_it_and_a_text_that_leads_back():
    chance = random.Random(5)
    pieces = [b"\\", b"x", b"e9", b"5c", b"\xe9", b"\xcc\x81", b"e", b"*", b"?", b" ", b"\n", b"a/a", b"b" * 150]
    made = [b"".join(chance.choices(pieces, k=chance.choice([1, 3, 8, 80]))) for _ in range(1500)]
    for name in NAMES + made:
        text = path_text(name)
        assert path_on_disk(text).encode(sys.getfilesystemencoding(), "surrogateescape") == name
        lock = paths.as_lock(text)
        limits.check_locks((lock,))
        paths.check_globs([lock])
        assert paths.index_of([lock]).covers(text), name


@on_linux
@pytest.mark.parametrize("step", ["adds", pytest.param("changes and removes", marks=pytest.mark.slow)])
def test_a_run_lands_them(world, mac, script, run, step):  # noqa: F811
    mac.api().init(unattended=True)
    installation(mac).install()
    write = f"""
for name in {NAMES!r}:
    os.makedirs(os.path.dirname(name) or b".", exist_ok=True)
    edit(name, "x = 1\\n")
"""
    bodies = [write] if step == "adds" else [write, write, f"for name in {NAMES!r}: os.remove(name)"]
    for body in bodies:
        task = bare_task(mac)
        ended = run(mac, task, script(body), check=[script("pass")])
        assert mac.api().status(task).state == "done", ended
        assert (set(NAMES) <= names_on_main(world)) == (body == write)
        for words in (["status", task], ["diff", task], ["log"]):
            shown = mac.text(*words)
            assert (shown.returncode, "\x1b" in shown.stdout) == (0, False), shown.stderr
    mac.run("verify")


@on_linux
def test_the_suggested_lock_works_and_so_does_the_name_as_it_is(world, mac):
    task, polaris = begun(mac, files=["README.md"], risk="LOW"), mac.api(agent="codex")
    mac.commit({os.fsdecode(name): "x = 1\n" for name in NAMES[:-1]})
    polaris.lock(task, [os.fsdecode(name) for name in NAMES if b"\\" in name or b"\xe9" in name])
    with pytest.raises(Refused) as refused:
        polaris.pr(task, create=True)
    assert refused.value.code == "path_not_locked"
    mac.run(*shlex.split(refused.value.hint)[2:], "--agent", "codex")
    assert polaris.pr(task, create=True).state == "reviewing"


@on_linux
@pytest.mark.parametrize("name", [b":!z", b"caf\xe9.py", b"back\\slash"])
def test_the_pre_edit_hook_locks_them(mac, name):
    mac.api().init(unattended=True)
    task = begun(mac)
    event = {"cwd": str(mac.path), "tool_name": "Write", "tool_input": {"file_path": os.fsdecode(name)}}
    done = mac.text("hook", "pre-edit", input=json.dumps(event))
    assert done.returncode == 0, done.stderr
    assert paths.index_of(mac.api().status(task).files).covers(path_text(name))
