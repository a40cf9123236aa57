"""Prints one part of the interface of whichever copy of the program this Python imports: `survey.py PART`.

The release runs it too, so it imports nothing of the tests. `released/` holds what the release printed.
"""

import dataclasses
import inspect
import io
import json
import re
import shlex
import subprocess
import sys
import typing
from contextlib import contextmanager, redirect_stdout
from functools import cached_property
from importlib import import_module
from pathlib import Path

PROGRAM = [sys.executable, "-m", "gitledger"]
PACKAGES = ["", ".context", ".guard", ".memory"]
"""Those that docs/scripting.md calls public."""
BUILT_BY_CALLERS = ["Draft", "Attachment"]
"""Other records are only returned, so their constructors were not promised."""
PLAIN = (bool, int, float, str, type(None))


def commands():
    import click

    from gitledger.cli.main import root

    def visit(name, command):
        context = click.Context(command)
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        options = {flag: each for each in command.params if each not in arguments for flag in each.opts}
        parameters = {f"argument {place}": each for place, each in enumerate(arguments)} | options
        required = [key for key, each in parameters.items() if each.required]
        yield name, {"required": required, **{key: flag_of(each) for key, each in parameters.items()}}
        if isinstance(command, click.Group):
            for word in command.list_commands(context):
                yield from visit(f"{name} {word}", command.get_command(context, word))

    return dict(visit("polaris", root))


def flag_of(parameter):
    kind = parameter.type
    facts = {"type": kind.name, "values": parameter.nargs, "repeats": parameter.multiple or None}
    facts |= {"variable": parameter.envvar, "min": getattr(kind, "min", None), "max": getattr(kind, "max", None)}
    facts["choices"] = dict.fromkeys(getattr(kind, "choices", ()), True) or None
    facts["several"] = type(parameter).__name__ in ("Several", "MultiValueOption") or None
    if getattr(parameter, "is_flag", False):
        facts = {"values": 0}
    if isinstance(parameter.default, PLAIN) and parameter.default is not False:
        facts["default"] = parameter.default
    return {key: value for key, value in facts.items() if value is not None}


def python():
    import gitledger

    names = {}
    for package in (import_module(f"gitledger{suffix}") for suffix in PACKAGES):
        for name in package.__all__:
            names |= described(f"{package.__name__}.{name}", getattr(package, name))
    git("init", "--quiet")
    polaris = gitledger.Polaris(".")
    for name in ("repository", "identity", "offline"):
        names[f"gitledger.Polaris().{name}"] = {"fields": fields_of(type(getattr(polaris, name)))}
    return names


def described(name, value):
    if not callable(value):
        return {name: {}}
    if not inspect.isclass(value):
        return {name: call_of(value)}
    bases = {base.__name__: True for base in value.__mro__ if issubclass(base, BaseException)}
    names = {name: {"bases": bases, "fields": fields_of(value)}}
    if not dataclasses.is_dataclass(value) or value.__name__ in BUILT_BY_CALLERS:
        names[name] |= call_of(value.__init__, skip=1)
    for member, method in inspect.getmembers(value, inspect.isfunction):
        if not member.startswith("_"):
            names[f"{name}.{member}"] = call_of(method, skip=1)
    return names


def call_of(function, skip=0):
    facts = {"required": [], "takes": {}, "returns": fields_of(hint_of(function))}
    for place, each in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts["takes"][each.kind.name] = {}
            continue
        facts["takes"][each.name] = taken = {} if each.kind is each.KEYWORD_ONLY else {"place": place}
        if each.default is each.empty:
            facts["required"].append(each.name)
        else:
            taken["default"] = repr(each.default) if isinstance(each.default, (*PLAIN, tuple)) else None
    return facts


def hint_of(function):
    """The return type, which may be named by a string that only a type checker can resolve."""
    hint = getattr(function, "__annotations__", {}).get("return")
    return resolved(hint, getattr(function, "__module__", "builtins"))


def resolved(hint, module):
    if not isinstance(hint, str):
        return hint
    source = inspect.getsource(sys.modules[module])
    names = dict(vars(sys.modules[module]))
    for block in re.findall(r"^if TYPE_CHECKING:\n((?:    .*\n|\n)+)", source, re.MULTILINE):
        exec(f"if True:\n{block}", names)
    return eval(hint, names)


def fields_of(hint, depth=4):
    """The fields and properties of the records that a type is made of. Their classes' names were not promised."""
    if inspect.isclass(hint) and issubclass(hint, list):
        hint = getattr(hint, "__orig_bases__", [hint])[0]
    if typing.get_args(hint):
        return {name: each for part in typing.get_args(hint) for name, each in fields_of(part, depth).items()}
    if not depth or not inspect.isclass(hint) or not (dataclasses.is_dataclass(hint) or hasattr(hint, "_fields")):
        return {}
    hints = {}
    for base in reversed(hint.__mro__):
        hints |= {name: resolved(each, base.__module__) for name, each in inspect.get_annotations(base).items()}
        hints |= {name: None for name, each in vars(base).items() if isinstance(each, property | cached_property)}
    return {name: fields_of(each, depth - 1) for name, each in hints.items() if not name.startswith("_")}


def replies():
    """Each line of `tour.txt` runs in this process, since starting one for each would take four times as long."""
    from gitledger.__main__ import main

    answers, exits = {}, {}
    for line in Path(__file__).with_name("tour.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        words = [filled(word, answers.values()) for word in shlex.split(line)]
        if words[0] == "git":
            git(*words[1:])
        elif words[0] == "write":
            Path(words[1]).write_text(words[2] + "\n")
        else:
            sys.argv[1:] = ["--json", *words]
            with redirect_stdout(io.TextIOWrapper(io.BytesIO())) as output:
                try:
                    main()
                except SystemExit as end:
                    output.seek(0)
                    assert line not in answers, line
                    exits[line], answers[line] = end.code, json.load(output)
    return {line: {"exit": exits[line], **outline(answer)} for line, answer in answers.items()}


def filled(text, answers):
    """`{python}` stands for this Python, and `{a.b}` for that field of the last answer that had it."""

    def value_of(match):
        first, *rest = match[1].split(".")
        value = [answer[first] for answer in [{"python": sys.executable}, *answers] if first in answer][-1]
        for key in rest:
            value = value[key]
        return value

    return re.sub(r"\{([a-z.]+)\}", value_of, text)


def outline(answer):
    """What programs branch on keeps its value. Of the rest, names and types remain."""
    error = answer.get("error") or {}
    verdict = [answer["ok"], answer["effect_dispatched"], error.get("code"), error.get("gate")]
    policy = {key: json.dumps(value) for key, value in answer.get("policy", {}).items()}
    return {"verdict": json.dumps(verdict), "policy": policy, "fields": shape(answer)}


def shape(value):
    if isinstance(value, dict):
        return {key: shape(each) for key, each in value.items()}
    if isinstance(value, list):
        return {"[]": merged(map(shape, value))}
    return {bool: "boolean", int: "number", float: "number", str: "string"}.get(type(value))


def merged(shapes):
    shapes = [each for each in shapes if each is not None]
    if not shapes or not all(isinstance(each, dict) for each in shapes):
        return next(iter(shapes), None)
    return {key: merged(each.get(key) for each in shapes) for one in shapes for key in one}


def tools():
    subprocess.run([*PROGRAM, "init"], check=True, capture_output=True)
    subprocess.run([*PROGRAM, "policy", "set", "approve_at", "landing"], check=True, capture_output=True)
    task = {"task": "task-001"}
    part = {"title": "Part", "description": "Text", "files": ["docs/"], "risk": "LOW"}
    calls = [
        ("register", {"title": "One", "description": "Text", "files": ["src/auth.py"]}),
        ("edit", {**task, "title": "Two"}),
        ("impact", task),
        ("attach", {**task, "files": ["src/cart.py"]}),
        ("detach", {**task, "source": "src/cart.py"}),
        ("park", {**task, "reason": "Later"}),
        ("unpark", task),
        ("dispatchable", {}),
        ("dag", {}),
        ("policy", {}),
        ("assign", task),
        ("lock", {**task, "files": ["docs/guide.md"]}),
        ("unlock", {**task, "files": ["docs/guide.md"]}),
        ("heartbeat", task),
        ("context", task),
        ("branch", {**task, "name": "fix/issue-1-work"}),
        ("status", {}),
        ("status", task),
        ("locks", {}),
        ("pr", {**task, "create": True}),
        ("diff", task),
        ("note", {**task, "text": "Mind"}),
        ("rework", {**task, "note": "Better"}),
        ("start", task),
        ("pr", {**task, "create": True}),
        ("merge", {**task, "integrate": True}),
        ("register", {"title": "Next", "description": "Text", "files": ["docs/"], "risk": "LOW"}),
        ("assign", {}),
        ("release", {"task": "task-002"}),
        ("cancel", {"task": "task-002", "reason": "Unwanted"}),
        ("register", {"title": "Last", "description": "Text"}),
        ("memo_add", {"task": "task-003", "text": "Remember"}),
        ("memo_list", {}),
        ("memo_promote", {"memo": "{memo.id}"}),
        ("memo_add", {"text": "Forget"}),
        ("memo_archive", {"memos": ["{memo.id}"]}),
        ("split", {"task": "task-003", "parts": [json.dumps(part)]}),
        ("start", {}),
        ("ask", {"task": "task-004", "text": "Which?"}),
        ("reopen", {**task, "reason": "Wrong"}),
        ("land", {}),
        ("inbox", {}),
        ("report", {}),
        ("log", {}),
        ("tickets", {}),
        ("recover", {}),
    ]
    git("switch", "--quiet", "--create", "fix/issue-1-work")
    with serving("mcp", "--agent", "claude") as server:

        def ask(method, **params):
            print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin)
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"]

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "survey", "version": "1"})
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=server.stdin)
        found = {tool["name"]: tool_of(tool) for tool in ask("tools/list")["tools"]}
        answers = {}
        for name, given in calls:
            if name == "pr":
                Path("src/auth.py").write_text(f"changed = {len(answers)}\n")
                git("commit", "--quiet", "--all", "--message", "Work")
            arguments = json.loads(filled(json.dumps(given), answers.values()))
            answer = ask("tools/call", name=name, arguments=arguments)["structuredContent"]
            answers[f"{name}({', '.join(given)})"] = answer
    return found | {call: outline(answer) for call, answer in answers.items()}


def tool_of(tool):
    schema = tool["inputSchema"]
    takes = {name: {"default": each.get("default"), **types_of(each)} for name, each in schema["properties"].items()}
    return {"required": schema.get("required", []), "takes": takes, "hints": tool["annotations"]}


def types_of(schema):
    return {each["type"]: types_of(each["items"]) if "items" in each else {} for each in schema.get("anyOf", [schema])}


@contextmanager
def serving(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*PROGRAM, *arguments], **pipes) as server:
        try:
            yield server
        finally:
            server.terminate()


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


PARTS = {part.__name__: part for part in (commands, python, replies, tools)}

if __name__ == "__main__":
    found = PARTS[sys.argv[1]]()
    lines = [f"{json.dumps(name)}: {json.dumps(facts, sort_keys=True)}" for name, facts in found.items()]
    print("{\n" + ",\n".join(lines) + "\n}")
