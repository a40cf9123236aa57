"""Judges a chaos run from what the agents wrote down, the ticket files, and the remote as plain git shows it.

It imports nothing from gitledger, so it cannot share a mistake with it. Each request carries a mark of its own (as its
agent's name, its reason or its title), by which it is found in the ledger whatever operation id it went under.
"""

import json
import shlex
import subprocess
import tempfile
import tomllib
from collections import Counter
from datetime import datetime
from itertools import combinations, pairwise
from pathlib import Path

VIOLATIONS = ("double_holders", "lost_acknowledged", "duplicates", "false_not_sent", "left_open", "crashes")


def check(folder):
    """The run's figures, and a list of findings for each kind of violation."""
    folder = Path(folder)
    events, calls = read_ledger(folder / "remote.git"), read_calls(folder / "history")
    tickets = [json.loads(path.read_bytes()) for path in folder.glob("clone-*/.git/polaris/default/tickets/**/*.json")]
    marks = Counter(filter(None, map(mark_of, events)))
    operations = Counter(event["operation"] for event in events)
    writes = [call for call in calls if call["kind"] != "heartbeat" and "reply" in call]
    queued = [ticket for ticket in tickets if ticket["kind"] == "ledger"]
    beliefs = list(held_intervals(calls))
    violations = {
        "double_holders": [*overlapping(beliefs), *held_twice(events)],
        "lost_acknowledged": [call["mark"] for call in writes if call["reply"]["ok"] and not marks[call["mark"]]]
        + [each["id"] for each in queued if each["state"] == "SUCCEEDED" and not operations[each["id"]]],
        "duplicates": [name for name, times in (marks + operations).items() if times > 1],
        "false_not_sent": [
            call["mark"] for call in writes if call["reply"]["effect_dispatched"] is False and marks[call["mark"]]
        ]
        + [each["id"] for each in queued if each["state"] == "REJECTED" and operations[each["id"]]],
        "left_open": [each["id"] for each in tickets if each["state"] not in ("SUCCEEDED", "REJECTED")],
        "crashes": [call["reply"]["error"] for call in calls if is_crash(call.get("reply", {}).get("error", {}))],
    }
    figures = {
        "operations": len(calls),
        "by_kind": dict(Counter(call["kind"] for call in calls)),
        "by_exit": dict(sorted(Counter(str(call.get("exit", "killed")) for call in calls).items())),
        "errors": dict(Counter(call["reply"]["error"]["code"] for call in calls if call.get("exit"))),
        "unanswered_but_applied": sum(marks[call["mark"]] for call in calls if call.get("exit") in (None, 3)),
        "events": len(events),
        "takeovers": sum(len(event["data"].get("takeovers", ())) for event in events),
        "trusted_intervals": len(beliefs),
    }
    return figures, violations


def failing_bases(remote, tries=1):
    """Each value that a landing gave the base, and that fails in a fresh clone the checks of the value before it.

    A real suite has flaky tests, and needs more `tries`.
    """

    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=remote, capture_output=True, check=True, text=True).stdout

    values = [line.partition(" ") for line in git("log", "--walk-reflogs", "--format=%H %s", "main", "--").splitlines()]
    for (before, _, _), (commit, _, subject) in pairwise(reversed(values)):
        if subject == "By hand":
            continue
        settings = tomllib.loads(git("show", f"{before}:.polaris.toml"))["run"]
        with tempfile.TemporaryDirectory() as clone:
            git("clone", "--quiet", "--no-checkout", ".", clone)
            git("-C", clone, "checkout", "--quiet", commit)
            for command in [*settings.get("setup", []), *settings["check"]]:
                words = shlex.split(command) if isinstance(command, str) else command
                if all(subprocess.run(words, cwd=clone, capture_output=True).returncode for _ in range(tries)):
                    yield f"{commit} fails {command}"
                    break


def read_ledger(remote):
    def git(*arguments, input=None):
        return subprocess.run(["git", *arguments], cwd=remote, input=input, capture_output=True, check=True).stdout

    commits = git("rev-list", "--reverse", "refs/polaris/ledger").split()
    blobs = git("cat-file", "--batch=%(objectsize)", input=b"".join(each + b":event.json\n" for each in commits))
    events, at = [], 0
    while at < len(blobs):
        start = blobs.index(b"\n", at) + 1
        end = start + int(blobs[at:start])
        events.append(json.loads(blobs[start:end]))
        at = end + 1
    return events


def read_calls(history):
    """Each call, with its reply if its agent lived to write that down."""
    calls = {}
    for path in sorted(history.iterdir()):
        for line in path.read_text().split("\n")[:-1]:
            entry = json.loads(line)
            calls.setdefault(entry["mark"], {}).update(entry)
    return list(calls.values())


def mark_of(event):
    if event["type"] == "assign":
        return event["actor"]["agent"]
    if event["type"] == "register":
        return event["data"]["tasks"][0]["title"]
    if event["type"] in ("merge", "done", "rework"):
        return f"{event['type']} {event['task']}"
    return event["data"].get("reason")


def is_crash(error):
    return bool({error.get("code"), error.get("cause")} & {"internal_error", "system_error", "bad_request"})


def held_intervals(calls):
    """An agent trusts a claim from each reply that grants or renews it, until that lease ends or it lets go."""
    let_go = {call["holder"]: call["began"] for call in calls if call["kind"] == "release"}
    for call in calls:
        if claim := call.get("claim"):
            expiry = datetime.fromisoformat(claim["expires_at"]).timestamp()
            end = min(expiry, let_go.get(call["holder"], expiry))
            if call["ended"] < end:
                yield {"holder": call["holder"], "paths": set(claim["files"]), "from": call["ended"], "to": end}


def overlapping(beliefs):
    for path in sorted({path for belief in beliefs for path in belief["paths"]}):
        for one, other in combinations([belief for belief in beliefs if path in belief["paths"]], 2):
            if one["holder"] != other["holder"] and max(one["from"], other["from"]) < min(one["to"], other["to"]):
                yield f"{one['holder']} and {other['holder']} both trusted their hold on {path}"


def held_twice(events):
    """The same question, asked of the ledger's own order of events."""
    paths, held = {}, set()
    for event in events:
        if event["type"] == "register":
            for entry in event["data"]["tasks"]:
                paths[f"task-{len(paths) + 1:03d}"] = set(entry["files"])
        elif event["type"] == "release":
            held.discard(event["task"])
        elif event["type"] == "assign":
            held -= {takeover["task"] for takeover in event["data"].get("takeovers", ())}
            for other in sorted(held):
                if paths[other] & paths[event["task"]]:
                    yield f"event {event['seq']} gave {event['task']} paths that {other} held"
            held.add(event["task"])
