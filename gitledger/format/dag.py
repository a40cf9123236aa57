"""The dependency graph."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from gitledger.errors import Refused
from gitledger.format.models import task_number
from gitledger.wording import refusals

Graph = Mapping[str, Sequence[str]]
"""Each task with the tasks that it depends on. An edge that leaves the graph is ignored."""


def levels(graph: Graph, names: Mapping[str, str] | None = None) -> list[list[str]]:
    """Kahn's sort: each level depends only on earlier ones. A cycle is refused, with `names` in place of ids."""
    sorter = TopologicalSorter({task: [other for other in others if other in graph] for task, others in graph.items()})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = [(names or {}).get(task, task) for task in reversed(error.args[1])]
        raise Refused("cycle", *refusals.cycle(cycle), gate=2, details={"cycle": cycle}) from None
    found = []
    while ready := sorter.get_ready():
        found.append(sorted(ready, key=task_number))
        sorter.done(*ready)
    return found
