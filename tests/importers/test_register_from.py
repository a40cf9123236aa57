"""The file of `register --from`."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitledger.api.drafts import Draft, read_drafts
from gitledger.errors import InputError
from gitledger.system.jsonfile import json_values

EXPECTED = [
    Draft(issue=45, title="Add login", description="Let café guests sign in.", files=["src/auth.py"], risk="LOW"),
    Draft(
        issue=46,
        title="Fix the cart",
        description="Totals ignore tax.",
        files=["src/cart.py"],
        depends_on=["#45"],
        risk="LOW",
    ),
]
SAVED_AS = {
    "as it is": lambda text: text,
    "bom, crlf and blank lines": lambda text: "\ufeff" + text.replace("\n", "\r\n \r\n"),
    "powershell's utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "two files joined": lambda text: "\ufeff" + text.replace("\n", "\n\ufeff", 1),
    "an array": lambda text: json.dumps(list(map(json.loads, text.splitlines())), indent=2),
    "an array with a last comma": lambda text: "[" + text.replace("\n", ",\n") + "]",
    "fenced": lambda text: f"```jsonl\n{text}```",
    "commented": lambda text: "# plan\n" + text.replace("\n", ' // a "note"\n/* and\nmore */\n'),
    "other spellings": lambda text: text.replace("depends_on", "dependsOn").replace('"title": "', '"Title": " '),
    "one value for a list": lambda text: text.replace("[", "").replace("]", ""),
    "numbers with a point": lambda text: text.replace(": 45", ": 45.0"),
    "decomposed": lambda text: text.replace("é", "e\u0301"),
}


def read(tmp_path, content):
    (tmp_path / "tasks").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_drafts(tmp_path / "tasks")


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, fixtures, how):
    drafts = read(tmp_path, SAVED_AS[how]((fixtures / "register.jsonl").read_text("utf-8")))
    assert [replace(draft, place=None, line=None) for draft in drafts] == EXPECTED


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('{"title": "B"', "not valid JSON"),
        ('{"titel": "B"}', "did you mean title"),
        ('{"id": "bd-1"}', "git polaris import reads"),
        ('{"title": "B", "title": "C"}', "title is given twice"),
        ('{"title": "B", "Title": "C"}', "title is given twice"),
        ('{"issue": true}', "issue must be"),
        ('{"issue": NaN}', "issue must be"),
        ('{"files": [["a.py"]]}', "files must be"),
        (r'{"files": ["src\tax.py"]}', "holds a control character"),
        (r'{"files": ["src\auth.py"]}', "Invalid .escape"),
        ('"B"', "must be a JSON object"),
        ("/* never closed", "not valid JSON"),
        ('{"title": "Caf\udce9"}', "not UTF-8"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, said):
    with pytest.raises(InputError, match=said) as refused:
        read(tmp_path, f'{{"title": "A"}}\n// next\n{line}\n{{"title": "C"}}\n'.encode(errors="surrogateescape"))
    assert refused.value.details["line"] == 3


@given(st.lists(st.dictionaries(st.text('/*#,]}"\\\n a'), st.text('/*#,]}"\\\n a`')), min_size=1), st.booleans())
def test_leniency_never_changes_valid_json(records, indent):
    text = json.dumps(records, indent=2) if indent else "\n".join(map(json.dumps, records))
    assert [value for _, value in json_values(text, "file")] == records


def test_a_file_registers_all_of_its_tasks_or_none(world, mac, fixtures):
    before, good = world.tip(), (fixtures / "register.jsonl").read_text("utf-8")
    mac.write({"bad.jsonl": good + '{"title": "C", "depends_on": ["#99"]}'})
    assert (mac.run("register", "--from", "bad.jsonl", exit=2).error["line"], world.tip()) == (3, before)
    tasks = json.loads(mac.text("register", "--from", "-", "--json", input=good).stdout)["tasks"]
    assert [(task["state"], task["depends_on"]) for task in tasks] == [("ready", []), ("blocked", ["task-001"])]


def test_half_an_emoji_does_not_keep_a_file_from_opening():
    text = r'{"cut": "a\ud83d", "whole": "\ud83d\ude00", "path": "a\\ud83d"}'
    assert list(json_values(text, "file")) == [(1, {"cut": "a\ufffd", "whole": "😀", "path": r"a\ud83d"})]


def test_a_fault_inside_an_indented_record_is_named_by_its_own_line():
    with pytest.raises(InputError, match="line 6: not valid JSON"):
        list(json_values('[ /* 日本語\n*/\n{\n"a": "日本語日本語",\n# src/**/*.py\n"b": x,\n"c": 1\n}]', "file"))
