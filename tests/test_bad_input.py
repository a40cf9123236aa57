"""A short run of the fuzzer. `python -m tests.bench fuzz` is the long one, which also bounds time and memory."""

from collections import Counter
from itertools import islice

import pytest

from gitledger.agents.prompts import verdict_of
from gitledger.errors import Failed, InputError
from tests.bench import fuzz, fuzz_readers
from tests.bench.fuzz_readers import MANIFESTS, READERS
from tests.reading import changes


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
def test_each_reader_gives_a_value_or_a_clear_error(name, tmp_path):
    reader, outcomes = READERS[name], Counter()
    with reader.opened(tmp_path) as read:
        for given in islice(fuzz.inputs(reader.samples, seed=0), 300):
            print(given)
            outcomes[fuzz.outcome(read, given, size=500)] += 1
    assert outcomes["value"] >= 5, "nearly all inputs stop at the reader's first check"


@pytest.mark.parametrize("fault", [KeyError("a"), Failed("internal_error", "unexpected", "a bug")])
def test_the_fuzzer_takes_no_crash_for_a_clear_error(fault):
    def read(_name, _text):
        raise fault

    with pytest.raises((KeyError, AssertionError)):
        fuzz.outcome(read, fuzz.Input("sample", "text"), 0)


def numbered(pattern, count):
    return "".join(pattern.format(number) for number in range(count))


UNREADABLE = {
    "a name that is no text": ("package.json", '{"name": [null]}', "unexpected type"),
    "a long key": (
        "package.json",
        MANIFESTS["package.json"].replace("setupFiles", "a" * 501),
        "more than 500 characters",
    ),
    "a long dotted key": ("pyproject.toml", "a" + '.b."c"' * 20 + " = 1", "more than 40 parts"),
    "a long gap": ("tox.ini", "[testenv]\na" + " " * 200 + "b", "200 blanks"),
    "many lines": ("tox.ini", "[testenv]\n" + "=\n" * 10_000, "more than 10,000 lines"),
    "many defaults": ("tox.ini", "[DEFAULT]\n" + numbered("a{}=1\n", 400) + numbered("[s{}]\n", 400), "inherit"),
    "deep Python": ("setup.py", "-" * 20_000 + "1", "nested too deeply"),
    "many dependencies": ("go.mod", numbered("require a{} v1\n", 10_001), "too many dependencies"),
    "growing variables": ("Makefile", "A = " + "$(A)" * 125 + "\ntest:\n" + "\t$(A)\n" * 10_000, "too many commands"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("path", "text", "why"), UNREADABLE.values(), ids=UNREADABLE)
def test_a_manifest_that_would_take_without_end_holds_the_change(path, text, why):
    findings = changes.read(MANIFESTS, {path: text}, "make test", "npm test", "tox").findings()
    assert any(why in each.detail for each in findings)


def test_a_verdict_is_found_after_a_flood_of_backslashes_and_quoted_verdicts():
    """Either took quadratic time, which the suite's own time limit would end."""
    flood = "\\" * 1_000_000 + "\n" + " " * 500_000 + ">" + " VERDICT: APPROVE" * 30_000
    assert (verdict_of(flood), verdict_of(flood + "\\\\nVERDICT: APPROVE")) == (None, "APPROVE")


def test_a_request_for_a_context_of_any_length_is_answered(tmp_path):
    with fuzz_readers.requests(tmp_path) as read:
        assert "task-001" in read("context", f'{{"task": "task-001", "lines": {10**400}}}')[0]


def test_a_list_that_contradicts_its_order_everywhere_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("gitledger.importers.plan._MOST_STEPS", 1000)
    text = "".join(f"- [ ] T{number} Work (depends on T{number + 1})\n" for number in range(50))
    with fuzz_readers.checklists(tmp_path) as read, pytest.raises(InputError, match="contradict each other"):
        read("tasks.md", text)
