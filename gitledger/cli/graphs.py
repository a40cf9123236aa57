"""The dependency graph as text, Mermaid and Graphviz. A title stays a label in each."""

import re
from collections.abc import Callable, Iterator, Mapping

from gitledger.api.views import TaskView
from gitledger.system.terminal import indented, table
from gitledger.text import printable, shorten

Levels = list[list[str]]
Tasks = Mapping[str, TaskView]


def _text(levels: Levels, tasks: Tasks) -> Iterator[str]:
    if not levels:
        yield "no open task"
    for depth, level in enumerate(levels):
        yield f"level {depth}"
        rows = [
            [task.id, task.state, shorten(task.title), f"after {', '.join(task.depends_on)}" if task.depends_on else ""]
            for task in (tasks[name] for name in level)
        ]
        yield from indented(table(rows))


def _mermaid(levels: Levels, tasks: Tasks) -> Iterator[str]:
    yield "flowchart LR"
    for task in tasks.values():
        label = re.sub(r"[^\w .,-]", lambda found: f"#{ord(found[0])};", _label(task))
        yield f'  {task.id}["{label}"]'
    yield from (f"  {before} --> {after}" for before, after in _edges(tasks))


def _dot(levels: Levels, tasks: Tasks) -> Iterator[str]:
    yield from ("digraph tasks {", "  rankdir=LR;", "  node [shape=box];")
    for task in tasks.values():
        label = _label(task).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        yield f'  "{task.id}" [label="{label}"];'
    yield from (f'  "{before}" -> "{after}";' for before, after in _edges(tasks))
    yield "}"


def _label(task: TaskView) -> str:
    return printable(f"{task.id} {shorten(task.title, 40)} - {task.state}")


def _edges(tasks: Tasks) -> Iterator[tuple[str, str]]:
    return ((before, task.id) for task in tasks.values() for before in task.depends_on if before in tasks)


FORMATS: dict[str, Callable[[Levels, Tasks], Iterator[str]]] = {"text": _text, "mermaid": _mermaid, "dot": _dot}
