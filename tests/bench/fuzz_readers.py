"""One entry for each reader that is fuzzed: sound samples, and a way to read a text as the product would."""

import json
import os
from collections.abc import Callable
from contextlib import chdir, closing, contextmanager, redirect_stderr
from io import StringIO
from itertools import count
from typing import NamedTuple
from unittest import mock

from gitledger import broker
from gitledger.agents.formats import Narrator, read_reply
from gitledger.agents.prompts import verdict_of
from gitledger.agents.turns import Turn
from gitledger.errors import PolarisError
from gitledger.format import paths
from gitledger.importers import detection, items, markdown, plan
from gitledger.reading.output import failed_tests
from gitledger.sandbox.commands import Exit, Program
from gitledger.sandbox.log import KEPT_BYTES
from gitledger.system import mailbox
from tests.importers import test_checklists as lists
from tests.reading import changes
from tests.support.memory import MemoryLedger
from tests.support.world import World


class Sample(NamedTuple):
    name: str
    text: str


class Reader(NamedTuple):
    opened: Callable
    """Given a folder, a context with the function that reads a sample's name and a text."""
    samples: list[Sample]
    size: int
    """The length of the longest inputs, which is near the reader's limit where it has a small one."""


def as_bytes(text):
    return text.encode(errors="surrogatepass")


def in_memory(read):
    @contextmanager
    def opened(_folder):
        yield read

    return opened


# An agent's requests to the runner.


def request(command, **values):
    """Only the values are changed, so that many inputs get as far as the command."""
    return Sample(command, json.dumps(values))


def whole(command, values):
    # The claim must last, and offline nothing is changed.
    offline = json.dumps(command == "release")
    return f'{{"command": "{command}", "values": {values}, "who": {{}}, "json": false, "offline": {offline}}}'


REQUESTS = [
    Sample("", whole("status", "{}")),
    Sample("", whole("note", '{"task": "1", "text": "Done."}').replace("{}", '{"agent": "fuzz"}')),
    request("status", task="task-001", finished=True),
    request("log", task="#1", limit=5, since="2030-01-31T10:00"),
    request("context", task="task-001", lines=20),
    request("report", since="2d"),
    request("stats", top=3),
    request("dispatchable", has=["gpu"]),
    request("dag", form="mermaid"),
    request("lock", task="task-001", paths=["src/**/*.py", "docs/"]),
    request("release", task="task-001", reason="Stuck.", files=["a.py"]),
    request("impact", task="task-001", risk="LOW", symbols=3),
    request("note", task="task-001", text="Half done."),
    request("approve", task="task-001"),
    request(broker.contact.LOCK_EDITED, paths=["src/a.py"]),
]


@contextmanager
def requests(folder):
    """Through a mailbox and the broker, on a scratch clone whose task the caller holds."""
    clone = World(folder).clone("fuzz")
    clone.api().init()
    task = clone.ready_task("src/")
    clone.api(agent="fuzz").assign(task)
    numbers = count()

    def read(command, text):
        text = whole(command, text) if command else text
        (folder / "polaris/calls/request").write_bytes(b"%032d%s\n" % (next(numbers), as_bytes(text)))
        answer = json.loads(broker.answer(box.take(), task, folder))
        box.answer(answer)
        if answer["error"]:
            raise PolarisError.unpack(answer["error"])
        return answer["text"]

    caller = mock.patch.dict(os.environ, POLARIS_AGENT="fuzz", POLARIS_TASK=task)
    with closing(mailbox.Mailbox(folder)) as box, chdir(clone.path), caller, redirect_stderr(StringIO()):
        yield read


# Agents' replies.


def lines(*values):
    return "".join(f"{json.dumps(each)}\n" for each in values)


USAGE = {"input_tokens": 12, "output_tokens": 3}
REPLIES = {
    "claude": lines(
        {"type": "system", "subtype": "init", "session_id": "s1"},
        {"type": "assistant", "session_id": "s1", "message": {"content": [{"type": "text", "text": "Reading."}]}},
        {"type": "result", "is_error": False, "result": "Done.\nVERDICT: APPROVE", "session_id": "s1", "usage": USAGE,
         "total_cost_usd": 0.5, "permission_denials": [{"tool_name": "Bash", "tool_input": {"command": "ls"}}]},
    ),
    "claude, limited": lines(
        {"type": "rate_limit_event", "session_id": "s1", "rate_limit_info": {"status": "rejected", "resetsAt": 1}},
        {"type": "result", "is_error": True, "api_error_status": 429, "session_id": "s1",
         "result": "You've hit your limit, resets Jan 5, 3:30pm (Europe/Paris)"},
    ),
    "codex": lines(
        {"type": "thread.started", "thread_id": "t1"},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}},
        {"type": "turn.completed", "usage": USAGE},
    ),
    "codex, limited": lines({"type": "turn.failed", "error": {"message": "usage limit: try again at 3:05 PM"}}),
    "acp": lines({"type": "acp.message", "text": "Done."}, {"type": "acp.stop", "reason": "end_turn"}),
    "opencode, waiting": 'timestamp=2030-01-31T10:00:00Z level=ERROR message="stream error" small=false error="429"\n',
    "openclaw": json.dumps({"ok": True, "final": "Done.", "usage": {"total": 9, "cost": {"total": 1}}}, indent=1),
    "opencode": lines(
        {"type": "text", "sessionID": "o1", "part": {"text": "Done."}},
        {"type": "step_finish", "sessionID": "o1", "part": {"reason": "stop", "cost": 0.1, "tokens": {"input": 4}}},
        {"type": "error", "sessionID": "o1", "error": {"name": "APIError", "data": {"statusCode": 503}}},
    ),
    "script": "Cloning https://user:secret@example.com/a.git\n**VERDICT:** OBJECT\n",
}  # fmt: skip


def read_a_reply(name, text):
    reply = read_reply(text, text[-KEPT_BYTES:])
    list(Narrator().tell(text.split("\n")))
    turn = Turn(Program("agent", (name,)), Exit(len(text) % 2, text), reply.since(reply))
    return turn.end, turn.cause, turn.reset_time(1.8e9), turn.denied, turn.last_words, verdict_of(reply.text or text)


# Test runners' output, and the files that say what a project needs and how it is checked.

OUTPUT = {
    "pytest": "___ Shop.test_tax[a] ___\ntests/a.py::Shop::test_tax[a] FAILED\nFAILED tests/a.py::test_tax\n",
    "unittest": "FAIL: test_tax (tests.a.Shop.test_tax)\n",
    "node": "not ok 1 - adds\n  ---\n  ...\ntest at a.js:1:1\n✖ shop > adds (1.5ms)\n",
    "jest": "\x1b[31m● shop › adds\x1b[0m\n ✕ adds (3 ms)\n FAIL  a.test.ts > shop > adds\n",
    "mocha": "  1) shop\n       adds:\n     AssertionError\n",
    "go": '--- FAIL: TestTax/a (0.00s)\n{"Action":"fail","Test":"TestTax"}\n',
    "cargo": "test a::tax ... FAILED\ntest src/a.rs - a::tax (line 3) ... FAILED\nFAIL [ 0.1s] shop a::tax\n",
}
MANIFESTS = {
    "pyproject.toml": '[project]\nname = "shop"\ndependencies = ["click[a]>=8", "b @ git+https://example.com/b@v1"]\n'
    '[tool.uv.sources]\nc = { path = "../c" }\n[tool.pytest.ini_options]\naddopts = "-q -p shop.plug"\n'
    'testpaths = ["tests/*"]\n',
    "requirements.txt": "-r more.txt\n-i https://example.com/simple\nclick==8 \\\n --hash=sha256:1 # a\n-e ./b#egg=b\n",
    "setup.py": 'from setuptools import setup\nsetup(install_requires=["click"], extras_require={"a": ["b"]})\n',
    "tox.ini": "[testenv]\ndeps =\n  py311: pytest\n  -r{toxinidir}/requirements.txt\ncommands = pytest {posargs}\n",
    "package.json": '{"name": "shop", "scripts": {"test": "npm run unit && sh ci.sh", "unit": "jest --ci"},\n'
    '"dependencies": {"a": "^1", "b": "npm:c@1", "d": "github:e/f#1"}, "overrides": {"g": {"h": "file:../h"}},\n'
    '"jest": {"setupFiles": ["./setup.js"], "testPathIgnorePatterns": ["old/"]}}\n',
    "package-lock.json": '{"packages": {"a": {"resolved": "https://example.com/a.tgz"}}}\n',
    "go.mod": "module example.com/shop\ngo 1.22\nrequire (\n\texample.com/a/v2 v2.0.0 // b\n)\n"
    "replace example.com/c => ../c\n",
    "Cargo.toml": '[package]\nname = "shop"\n[dependencies]\na = "1"\n'
    'b = { git = "https://example.com/b", package = "c" }\n'
    '[[test]]\nname = "a"\nharness = false\n',
    "Makefile": "include more.mk\nRUN := pytest -q\n.PHONY: test\ntest: lint\n\t$(RUN) tests\nlint:\n\t@sh ci.sh\n",
    "ci.sh": '#!/bin/sh\nset -e\ncd "$(dirname "$0")"\nA=1 python -m pytest tests/* | tee log # a\n'
    'cargo test && go test ./...\n',
}  # fmt: skip


def read_a_manifest(name, text):
    """As a change, and then as the base of the change back."""
    for base, edit in ((MANIFESTS, as_bytes(text)), ({**MANIFESTS, name: as_bytes(text)}, MANIFESTS[name])):
        sides = changes.read(base, {name: edit}, "make test", "npm test", "tox")
        list(sides.findings())
        sides.digest()


# Checklists.

WAVES = '```json\n{"waves": [{"id": 0, "tasks": ["2.2", "1.1"]}, {"id": 1, "tasks": ["4"]}]}\n```\n'
STORIES = [lists.story(1, 2, acceptanceCriteria=["Sorted"], dependsOn=["US-2"]), lists.story(2, 1, True)]
CHECKLISTS = {
    "bell.md": lists.SPEC_KIT,
    "wind.md": lists.KIRO + WAVES,
    "list": lists.OPEN_SPEC,
    "TODO.md": lists.TODO,
    "prd.json": json.dumps({"branchName": "ralph/oven", "userStories": STORIES}, indent=1),
}


@contextmanager
def checklists(folder):
    state = MemoryLedger().state

    def read(name, text):
        (folder / name).write_bytes(as_bytes(text))
        source = detection.read_source(folder / name, detection.ReadOptions(None, None, {}, (), {}, 40_000))
        items.arrange(source)
        plan.tell_apart(source)
        plan.Dependencies(source, plan.Arrivals(state, source, None), source.losses)

    yield read


# Globs.

GLOBS = ["src/**/*.py", "docs/", "a?/*b*/**/c*.t?", "./Src\\É/../a.py", "**"]


def read_a_glob(_name, text):
    lock = paths.normalise(text, "sub")
    paths.check_globs([lock])
    index = paths.index_of([lock, *map(paths.normalise, GLOBS)])
    assert (lock, None) in index.conflicting(lock)
    return index.includes(lock), index.covering(text), paths.as_lock(text)


def samples(texts):
    return [Sample(name, text) for name, text in texts.items()]


READERS = {
    "requests": Reader(requests, REQUESTS, 1_000_000),
    "replies": Reader(in_memory(read_a_reply), samples(REPLIES), 2_000_000),
    "output": Reader(in_memory(lambda _, text: failed_tests(text)), samples(OUTPUT), KEPT_BYTES),
    "manifests": Reader(in_memory(read_a_manifest), samples(MANIFESTS), 1_990_000),
    "checklists": Reader(checklists, samples(CHECKLISTS), markdown.MOST_CHARACTERS - 100_000),
    "globs": Reader(in_memory(read_a_glob), [Sample("glob", each) for each in GLOBS], 1_000),
}
