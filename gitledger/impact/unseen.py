"""Where counting imports falls short: files that tools read unasked, and source with no known way in."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gitledger.format.models import Risk
from gitledger.format.policy import Policy
from gitledger.git.commit_files import CommitFiles
from gitledger.impact.graph import Graph
from gitledger.impact.languages.go import GO
from gitledger.impact.languages.javascript import JAVASCRIPT
from gitledger.impact.languages.node import TOOL_CONFIG, NodeModules
from gitledger.impact.languages.rust import RUST
from gitledger.impact.syntax import Target, folder_of, folders_above, is_test, joined
from gitledger.text import count

EMBEDDING = (JAVASCRIPT, GO, RUST)
"""The languages whose graphs also hold the dependants of prose, images, styles and JSON."""
_BUILD_SCRIPT = re.compile(
    r"(?:^|/)(?:(?:noxfile|sitecustomize|usercustomize|hatch_build|pdm_build|conanfile|dodo)\.py|magefile\.go)$"
)
# These names are ordinary modules anywhere but beside their manifest.
_BESIDE = {"build.rs": "Cargo.toml", "build.py": "pyproject.toml"}
_DECLARATIONS = (".d.ts", ".d.mts", ".d.cts")
_NAMED_FOR_FOLDER = ("__init__", "index", "mod", "lib")


class Unseen(NamedTuple):
    reason: str
    dependants: int | None = None
    """How many direct ones may have been missed; `None` if anything could depend on the file."""


def unseen(graph: Graph, path: str) -> Unseen | None:
    """Why the dependants found for a file may not be all; `None` if they can be trusted."""
    users = graph.dependants(path)
    summary = graph.summaries.get(path)
    if not summary:
        if users and not isinstance(graph.resolver, NodeModules):
            return Unseen(f"{path} is compiled into {min(users)}", 0)
        return None
    if summary.role == "global":
        return Unseen(f"{path} declares names for files that do not import it")
    if _is_read_by_a_tool(graph, path):
        return Unseen(f"{path} is read by a compiler, a build or a test tool")
    if path.rpartition("/")[2] == "conftest.py":
        return Unseen(f"pytest runs {path} for every test below it", 0)
    if isinstance(graph.resolver, NodeModules):
        if not users and (config := graph.resolver.named_by_tools.get(path)):
            return Unseen(f"{config} hands {path} to a tool")
        if maybe := graph.resolver.may_import(path) - users:
            return Unseen(f"{path} may be imported by {count(len(maybe), 'file')} through an alias", len(maybe))
    if users or summary.role == "program" or is_test(path) or _encloses_others(graph, path):
        return None
    return Unseen(f"nothing imports {path}, so how it is reached is not known", 0)


def package_data(snapshot: CommitFiles, path: str) -> Unseen | None:
    """Prose or an image inside a Python package is there to be read by it: a template, a prompt."""
    is_inside = any(joined(folder, "__init__.py") in snapshot.files for folder in folders_above(path) if folder)
    if is_inside and not is_test(path) and not path.rpartition("/")[2].upper().startswith(("README", "LICEN", ".")):
        return Unseen(f"{path} lies in a Python package, which may read it", 0)
    return None


def risk_with(policy: Policy, direct: int, total: int, doubts: Iterable[Unseen]) -> Risk:
    """The risk of what was counted together with what may have been missed. Any doubt rules out LOW."""
    missed = 0
    least: Risk = "LOW"
    for doubt in doubts:
        if doubt.dependants is None:
            return "UNKNOWN"
        missed += doubt.dependants
        least = "MEDIUM"
    risk = policy.risk_of(direct + missed, total + missed)
    return least if risk == "LOW" else risk


def hidden_by_flaws(graph: Graph, starts: list[Target], direct: set[str]) -> list[str]:
    """A file that could not be read matters if it is a start, or if its unread part may import one."""
    own = {start.path for start in starts}
    names = {_likely_word(start) for start in starts if start.path in graph.snapshot.files}
    causes = []
    for path, summary in graph.summaries.items():
        if summary.flaw and path in own:
            causes.append(f"{path} {summary.flaw}")
        elif summary.flaw and path not in direct and (named := names.intersection(summary.unread.split())):
            causes.append(f"{path} {summary.flaw}, and may use {min(named)}")
    above = {folder for path in own for folder in folders_above(path)}
    return causes + [f"{path} cannot be read" for path in graph.resolver.unreadable if folder_of(path) in above]


def _is_read_by_a_tool(graph: Graph, path: str) -> bool:
    folder, _, name = path.rpartition("/")
    files = graph.snapshot.files
    if name == "setup.py":
        return joined(folder, "__init__.py") not in files
    if name in _BESIDE:
        return joined(folder, _BESIDE[name]) in files
    if TOOL_CONFIG.search(path):
        # Applications call their own modules `db.config.ts` too.
        is_imported = any(not TOOL_CONFIG.search(user) for user in graph.dependants(path))
        return not is_imported or not folder or joined(folder, "package.json") in files
    if name.endswith(_DECLARATIONS):
        return not graph.summaries[path].exports and not graph.dependants(path)
    return bool(_BUILD_SCRIPT.search(path))


def _encloses_others(graph: Graph, path: str) -> bool:
    """Python runs a package's `__init__.py` on the way to its modules, and those are counted."""
    if path.rpartition("/")[2] != "__init__.py":
        return False
    return any(other != path and folder_of(path) in folders_above(other) for other in graph.summaries)


def _likely_word(start: Target) -> str:
    """A word that any file which uses the start directly would hold."""
    if start.name:
        return start.name.rpartition(".")[2]
    *folders, name = start.path.split("/")
    stem = name.partition(".")[0]
    is_folders = folders and (stem in _NAMED_FOR_FOLDER or name.endswith(".go"))
    return (folders[-1] if is_folders else stem).rpartition("-")[2]
