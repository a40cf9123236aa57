"""Replay gives one answer, whichever Python runs it."""

import ast
import hashlib
import random
import re
import subprocess
import sys
import unicodedata
from dataclasses import replace
from pathlib import Path

import pytest

from gitledger.errors import Refused
from gitledger.format import events, paths, times, unicode, unicode_data
from gitledger.format.leases import Leases
from gitledger.format.models import Actor, Impact
from gitledger.git.objects import ObjectStore
from gitledger.git.repository import Repository
from gitledger.ledger import commits, proposals
from gitledger.ledger.snapshot import Revision
from tests.support.memory import MemoryLedger
from tests.support.world import LEDGER

HAN_OF_15 = "\U00031350"
RAMS_HORN, ITS_CAPITAL_OF_16 = "\u0264", "\ua7cb"
NOT_COMPOSED_SINCE_16 = "\U000105d2\u0307"


def test_the_tables_never_change():
    assert hashlib.sha256(unicode_data.ADDITIONS.encode()).hexdigest()[:16] == "dd8e9d0569eb96b8"


def test_the_tables_agree_with_this_python_on_every_character_that_both_know():
    tables = unicode._tables(min(unicodedata.unidata_version, unicode.VERSIONS[0]))
    assigned = [part["assigned"] for part in unicode._additions().values()]
    codes = [code for bounds in assigned for code in map(range, bounds[::2], bounds[1::2])]
    chars = [char for run in codes for char in map(chr, run) if unicodedata.category(char) not in ("Cn", "Co", "Cs")]
    assert list(filter(tables.is_word, chars)) == re.findall(r"\w", "".join(chars))
    assert set(filter(str.isspace, chars)) == set(unicode.SPACES)
    special = [char for char in chars if unicodedata.decomposition(char) or char != char.casefold()]
    marks = [*filter(unicodedata.combining, chars), *"\u1100\u1161\u11a7\u11a8\uac00\uac01\u0301\u0345" * 60]
    chance = random.Random(1)
    mixed = [chance.choice(special + marks[-8:]) + "".join(chance.choices(marks, k=3)) for _ in range(300)]
    mixed += ["".join(chance.choices(marks, k=4)) for _ in range(2000)]
    for text in [*special, *(unicodedata.normalize("NFD", char) for char in special), *mixed]:
        assert tables.composed(text) == unicodedata.normalize("NFC", text)
        assert tables.folded(text) == unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def test_no_rule_asks_the_interpreter_about_characters():
    methods = r"casefold|lower|upper|title|capitalize|swapcase|splitlines|is(?!ascii|oformat)[a-z]+|[lr]?strip|r?split"
    found = []
    for path in Path(unicode.__file__).parent.glob("*.py"):
        source = path.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Call(func=ast.Attribute(attr=name), args=[]) if re.fullmatch(methods, name):
                    if path.name != "unicode.py":
                        found.append(f"{path.name}: {name}()")
                case ast.Constant(value=str(text)) if re.search(r"\\[wWsSdDbB]|\(\?i", text):
                    if "(?xsa)" not in text and "re.ASCII" not in source.splitlines()[node.lineno - 1]:
                        found.append(f"{path.name}: {text[:40]}")
        found += [f"{path.name}: {word}" for word in ("unicodedata", "IGNORECASE") if word in source]
    assert found == [], "use format/unicode.py, or re.ASCII"


def test_ascii_names_never_load_the_tables():
    script = (
        "import sys; from gitledger.format import branches, paths;"
        "paths.index_of([paths.normalise('A/*')]).covers('a/b'); branches.matches(['{slug}'], 'a');"
        "sys.exit('gitledger.format.unicode_data' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["ガイド.md", "Été/ß", "한글.txt", "🙂.png", "\U0001fae8.png", HAN_OF_15])
def test_ordinary_names_lock_in_any_case_and_form(version, name):
    ledger = MemoryLedger(format=version)
    ledger.submit(events.Assign(), ledger.register(name))
    other = ledger.register(paths.normalise(unicodedata.normalize("NFD", name.upper())))
    with pytest.raises(Refused) as refused:
        ledger.submit(events.Assign(), other)
    assert refused.value.code == "lock_conflict"


def write_as(world, monkeypatch, version, steps):
    """Append events as the first release does on a Python with that version of Unicode."""
    objects = ObjectStore(Repository(world.remote))
    tip = Revision.at(objects, world.tip())
    with monkeypatch.context() as patch:
        patch.setattr(unicode, "_tables_for", lambda text: unicode._tables(version))
        for action, task in steps:
            proposal = replace(events.propose(action, Actor("codex", "node", "c1"), task), operation="1" * 32)
            tip = commits.append(objects, tip, proposals.resolve(tip.state, proposal, Leases(2e9, {})), "a@example.com")
    world.git("update-ref", LEDGER, tip.commit)


@pytest.mark.parametrize(("version", "is_valid"), [(1, True), (2, False)])
def test_format_1_replays_whichever_python_wrote_each_event(world, monkeypatch, version, is_valid):
    clone = world.clone("reader")
    clone.init_format(version)
    low = Impact("LOW", "stated")
    locks = [(RAMS_HORN, ITS_CAPITAL_OF_16), (ITS_CAPITAL_OF_16,), (NOT_COMPOSED_SINCE_16,)]
    tasks = tuple(events.NewTask("t", "d", files=files, impact=low) for files in locks)
    write_as(world, monkeypatch, "14.0.0", [(events.Register(tasks), None), (events.Assign(), "task-001")])
    write_as(world, monkeypatch, "15.1.0", [(events.Branch(f"fix/issue-1-{HAN_OF_15}", 3), "task-001")])
    write_as(world, monkeypatch, "16.0.0", [(events.Register(tasks[:1]), None)])
    assert (clone.api().verify(full=True).problems == []) == is_valid


@pytest.mark.parametrize(
    ("time", "meant"),
    [
        ("2027-01-14T24:00Z", "2027-01-15T00:00:00.000Z"),
        ("2027-01-15T08:10.5Z", "2027-01-15T08:10:00.500Z"),
        ("2027W025T081020,25Z", "2027-01-15T08:10:20.250Z"),
    ],
)
def test_a_time_that_only_some_pythons_read_means_the_same_on_all(time, meant):
    assert times.seconds_of(time) == times.seconds_of(meant)
