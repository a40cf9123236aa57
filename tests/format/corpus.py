"""The golden refusals in `refusals/`. Run by a release's Python, `corpus.py FORMAT` prints what that judges otherwise.

A scene has the `events` that set it, `after` those of another, and its `cases`, each judged on that state alone.
An event is `[type, task, data]`, and may end with changes to its envelope. A case puts the code and the gate first.
`!times` and `!numbered` make long values; `!task`, `!policy` and `!pull` fill in what an event's data must have.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import yaml

from gitledger.errors import InputError, Refused

try:
    from gitledger.format import apply, events, state
except ImportError:
    from gitledger.rules import apply, events, state

TASK = {"title": "t", "description": "d", "impact": {"risk": "LOW", "source": "stated"}}
PULL = {"branch": "fix/issue-1-a", "base": "main", "head": "h", "commits": 1}
TAGS = {
    "!times": lambda given: given[0] * given[1],
    "!numbered": lambda given: [json.loads(json.dumps(given[0]).replace("{}", str(n))) for n in range(given[1])],
    "!task": lambda given: {"tasks": [TASK | given]},
    "!policy": lambda given: {"policy": {"revision": 1} | given},
    "!pull": lambda given: {"fence": 18, "fact": PULL | given},
}


class Loader(yaml.SafeLoader):
    def construct_undefined(self, node):
        if isinstance(node, yaml.MappingNode):
            return TAGS[node.tag](self.construct_mapping(node, deep=True))
        return TAGS[node.tag](self.construct_sequence(node, deep=True))


Loader.add_constructor(None, Loader.construct_undefined)


def scenes_of(version):
    scenes = {}
    for each in range(1, version + 1):
        scenes |= yaml.load(Path(__file__).with_name("refusals").joinpath(f"format-{each}.yaml").read_bytes(), Loader)
    return {name: scene for name, scene in scenes.items() if scene.get("until", version) >= version}


def as_state(records):
    return state.State(state.Overlay(None, records)) if records else None


def event_on(before, version, kind, task, data, envelope=()):
    fields = {"operation": "0" * 32, "time": "2027-01-15T08:00:00.000Z", **dict(envelope)}
    actor = {"agent": fields.pop("agent", "codex"), "node": "node", "clone": fields.pop("clone", "c1")}
    fields.setdefault("seq", before.counters.seq + 1 if before else 1)
    if kind == "init" and version > 1:
        data = {**data, "format": version}
    content = json.dumps({"type": kind, "task": task, "data": data, "actor": actor, **fields})
    event = events.validate_event(content.encode())
    if before and "evidence" not in fields:
        return replace(event, evidence=apply.evidence_for(event, before.policy))
    return event


def with_diff(words, version):
    """From format 3 every pull request and merge brings its diff. One that names none gets a harmless one."""
    kind, task, data, *envelope = words
    if version < 3 or kind not in ("pr", "merge") or "head" not in data.get("fact", ()):
        return words
    head = data["fact"]["head"]
    diff = {"head": head, "tip": head, "fork": "f", "change": head, "impact": {"risk": "LOW", "source": "auto"}}
    return [kind, task, data | {"fact": {"diff": diff} | data["fact"]}, *envelope]


def records_of(scenes, name, version):
    scene = scenes[name]
    records = records_of(scenes, scene["after"], version) if "after" in scene else {}
    for words in scene.get("events", ()):
        before = as_state(records)
        records.update(apply.apply(before, event_on(before, version, *with_diff(words, version))))
    return records


def verdict(before, version, words):
    try:
        event = event_on(before, version, *words)
    except ValueError:
        return "bad_schema", None
    try:
        apply.apply(before, event)
    except (Refused, InputError) as refusal:
        # The first release does not know a later format's fields at all.
        return refusal.code.replace("upgrade_needed", "bad_schema"), refusal.gate
    except ValueError:
        return "bad_event", None
    return "ok", None


def misjudged(scenes, name, version):
    before = as_state(records_of(scenes, name, version))
    found = []
    for code, gate, *words in scenes[name]["cases"]:
        if code != "diff_not_weighed":
            words = with_diff(words, version)
        if (got := verdict(before, version, words)) != (code, gate):
            found.append(f"{name}: {str(words)[:200]} is {got}, not {code, gate}")
    return found


if __name__ == "__main__":
    version = int(sys.argv[1])
    scenes = scenes_of(version)
    wrong = [line for name in scenes for line in misjudged(scenes, name, version)]
    print(json.dumps({"rules": apply.__file__, "wrong": wrong}))
