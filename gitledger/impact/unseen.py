"""Where counting imports falls short: files that tools read unasked, that have no known way in, or no grammar."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from gitledger.format.models import Risk
from gitledger.format.policy import Policy
from gitledger.git.commit_files import CommitFiles
from gitledger.impact.graph import Graph, is_vendored
from gitledger.impact.languages import language_of, suffix_of
from gitledger.impact.languages.go import GO
from gitledger.impact.languages.javascript import JAVASCRIPT, TOOL_CONFIG, NodeModules
from gitledger.impact.languages.rust import RUST
from gitledger.impact.syntax import Summary, Target, folder_of, folders_above, is_test, joined
from gitledger.system.textfile import decoded
from gitledger.text import count

EMBEDDING = (JAVASCRIPT, GO, RUST)
"""The languages whose graphs also hold the dependants of prose, images, styles and JSON."""
_BUILD_SCRIPT = re.compile(
    r"(?:^|/)(?:(?:noxfile|sitecustomize|usercustomize|hatch_build|pdm_build|conanfile|dodo)\.py|magefile\.go)$"
)
# These names are ordinary modules anywhere but beside their manifest.
_BESIDE = {"build.rs": "Cargo.toml", "build.py": "pyproject.toml"}
_SETTINGS = re.compile(
    r"(?:^|/)(?:(?:package|deno|angular|nx|project|[tj]sconfig[^/]*|[^/]+\.config)\.jsonc?"
    r"|\.\w+rc(?:\.(?:jsonc?|ya?ml))?|(?:pyproject|Cargo|bunfig|pytest)\.toml|setup\.(?:cfg|py)"
    r"|(?:tox|pytest)\.ini|build\.rs|Makefile|CMakeLists\.txt|meson\.build)$"
)
_PATH_OR_MODULE = re.compile(r"(?<![\w@-])[\w@-]*+[./][\w./@-]+")
_TEST_CASE = re.compile(
    r"(?:^|/)(?:test_[^/]*|tests?\.py|(?:tests|benches)/[^/]+\.rs)$|(?:[._](?:test|spec|test-d|cy)|Tests?)\.\w+$"
)
_FOR_PEOPLE = ("README", "LICEN", "CHANGE", "CONTRIBUTING", "NOTICE", ".")
_DECLARATIONS = (".d.ts", ".d.mts", ".d.cts")
_NAMED_FOR_FOLDER = ("__init__", "index", "mod", "lib")


class Unseen(NamedTuple):
    reason: str
    dependants: int | None = None
    """How many direct ones may have been missed; `None` if anything could depend on the file."""
    is_unasked: bool = False
    """Whether the file takes effect by being there, so that even new code in it has dependants."""


def unseen(graph: Graph, path: str) -> Unseen | None:
    """Why the dependants found for a file may not be all; `None` if they can be trusted."""
    if path not in graph.summaries:
        users = graph.dependants(path)
        if users and not isinstance(graph.resolver, NodeModules):
            return Unseen(f"{path} is compiled into {min(users)}", 0)
        return None
    by_tools = _by_tools(graph, path)
    if by_tools and by_tools.dependants is None:
        return by_tools
    if maybe := lost_importers(graph, path) - graph.dependants(path):
        reason = f"{path} may be imported by {count(len(maybe), 'file')} through an alias"
        return Unseen(reason, len(maybe), bool(by_tools and by_tools.is_unasked))
    return by_tools or _by_no_way_in(graph, path)


def acts_unasked(path: str, summary: Summary) -> Unseen | None:
    """What one version of a file says of itself."""
    if summary.role == "global" and not _TEST_CASE.search(path):
        return Unseen(f"{path} declares names for files that do not import it", is_unasked=True)
    if path.rpartition("/")[2] == "conftest.py" or "TestMain" in summary.defines:
        return Unseen(f"{path} is run for every test beside it", 0, is_unasked=True)
    if language_of(path) is GO and "init" in summary.defines:
        return Unseen(f"{path} is run whenever its package is loaded", 0, is_unasked=True)
    return None


def lost_importers(graph: Graph, path: str) -> set[str]:
    """The files with an import that leads nowhere, and may mean this file or one that re-exports it."""
    if not isinstance(graph.resolver, NodeModules):
        return set()
    summary = graph.summaries.get(path) or Summary([], [])
    found = graph.resolver.may_import(path, set(summary.defines).intersection(summary.exports or summary.defines))
    for barrel in (path, *graph.dependants(path)):
        if barrel in graph.summaries and _only_hands_on(graph, barrel):
            found |= graph.resolver.may_import(barrel, graph.offered(barrel))
    return found


def read_as_data(snapshot: CommitFiles, path: str) -> Unseen | None:
    """Prose or an image that is there to be read by a build or a program: a version, a template, a prompt."""
    if is_test(path) or path.rpartition("/")[2].upper().startswith(_FOR_PEOPLE):
        return None
    if any(joined(folder, "__init__.py") in snapshot.files for folder in folders_above(path) if folder):
        return Unseen(f"{path} lies in a Python package, which may read it", 0)
    return _by_settings(snapshot, path)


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


def _by_tools(graph: Graph, path: str) -> Unseen | None:
    users = graph.dependants(path)
    if _is_read_by_a_tool(graph, path):
        return Unseen(f"{path} is read by a compiler, a build or a test tool", is_unasked=True)
    if unasked := acts_unasked(path, graph.summaries[path]):
        return unasked
    if isinstance(graph.resolver, NodeModules) and (config := graph.resolver.named_by_tools.get(path)):
        return Unseen(f"{config} hands {path} to a tool", 0 if users else None, is_unasked=True)
    if tools := [user for user in users if _is_read_by_a_tool(graph, user)]:
        return Unseen(f"{path} is imported by {min(tools)}, which a tool reads", 0)
    return _by_settings(graph.snapshot, path)


def _by_settings(snapshot: CommitFiles, path: str) -> Unseen | None:
    named = _named_in_settings(snapshot)
    module = path.removesuffix(suffix_of(path)).removesuffix("/__init__")
    if settings := named.get(path) or named.get(module):
        return Unseen(f"{settings} names {path}", 0)
    return None


@lru_cache(maxsize=1)
def _named_in_settings(snapshot: CommitFiles) -> dict[str, str]:
    """Each place that a word in a manifest or a build file could mean, as a path or as a Python module."""
    named: dict[str, str] = {}
    paths = (path for path in snapshot.files if _SETTINGS.search(path) and not is_vendored(path))
    for path, content in snapshot.read_many(paths):
        for word in set(_PATH_OR_MODULE.findall(decoded(content))):
            module = word.replace(".", "/")
            for place in (word, module, f"src/{module}"):
                named.setdefault(joined(folder_of(path), place), path)
    return named


def _by_no_way_in(graph: Graph, path: str) -> Unseen | None:
    summary, users = graph.summaries[path], graph.dependants(path)
    if summary.role == "program" or (_encloses_others(graph, path) and not summary.defines):
        return None
    if is_test(path) and (users or _TEST_CASE.search(path)):
        return None
    if not users:
        return Unseen(f"nothing imports {path}, so how it is reached is not known", 0)
    if language_of(path) is RUST and (doubt := _by_being_in_a_crate(graph, path)):
        return doubt
    if not _has_way_in(graph, path):
        return Unseen(f"only tests, tools, re-exports or a cycle lead to {path}, so how it is reached is not known", 0)
    return None


def _by_being_in_a_crate(graph: Graph, path: str) -> Unseen | None:
    """Every Rust file has the dependant that declares it with `mod`, which is no use of it."""
    defines = graph.summaries[path].defines
    if owners := {name.partition(".")[0] for name in defines}.difference(defines):
        return Unseen(f"{path} adds to {min(owners)}, whose users need not import it", 0)
    is_named = any(graph.users(Target(path, name)) for name in defines)
    if defines and not is_named and len(graph.dependants(path)) == 1:
        return Unseen(f"nothing names what {path} defines, so how it is reached is not known", 0)
    return None


def _has_way_in(graph: Graph, start: str) -> bool:
    """Whether some chain of its importers begins at a file that puts it to use."""
    seen, waiting = {start}, [start]
    while waiting:
        path = waiting.pop()
        users = {user for user in graph.dependants(path) if not is_test(user)}
        is_first = not users or graph.summaries[path].role == "program" or _encloses_others(graph, path)
        if is_first and path != start and not _only_hands_on(graph, path) and not _is_read_by_a_tool(graph, path):
            return True
        waiting += users - seen
        seen |= users
    return False


def _only_hands_on(graph: Graph, path: str) -> bool:
    summary = graph.summaries[path]
    return language_of(path) is JAVASCRIPT and summary.exports is not None and not summary.defines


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


# Who may use a file that no grammar here can read: the files in which its name occurs.

_SOURCE = {
    ".kt", ".kts", ".scala", ".groovy", ".clj", ".swift", ".m", ".mm", ".dart", ".ex", ".exs", ".erl", ".hs", ".ml",
    ".fs", ".vb", ".lua", ".pl", ".pm", ".r", ".jl", ".zig", ".nim", ".cr", ".elm", ".sol", ".pyx", ".cu", ".f90",
    ".sh", ".bash", ".zsh", ".ps1", ".psm1", ".sql", ".proto", ".graphql", ".vue", ".svelte", ".astro",
}  # fmt: skip
_NOT_CODE = {
    ".zip", ".gz", ".tgz", ".xz", ".7z", ".jar", ".whl", ".wasm", ".so", ".dll", ".exe", ".bin", ".ttf", ".otf",
    ".woff", ".woff2", ".mp3", ".mp4", ".mov", ".webm", ".psd", ".csv", ".tsv", ".parquet", ".db", ".map", ".lock",
}  # fmt: skip
_DECLARATION = re.compile(
    r"^[ \t]*(?:[\w@]+[ \t]+){0,4}?"
    r"(?:fun|func|fn|defp?|defn|function|sub|proc|class|struct|object|trait|protocol|interface|enum|message|table)"
    r"[ \t]+(?:<[^>\n]*>[ \t]*)?(?:\w+[.:])*(\w+)|^(\w+)[ \t]*(?:\(\)[ \t]*\{|::|<-[ \t]*function)",
    re.MULTILINE | re.IGNORECASE,
)


def is_source(path: str) -> bool:
    return suffix_of(path) in _SOURCE


def names_at_stake(path: str, old: bytes, new: bytes) -> set[str]:
    """For source, its name without the suffix, and what looks like a declaration whose text differs."""
    if is_test(path):
        return set()
    before, after = _declarations(old), _declarations(new)
    stem = path.rpartition("/")[2].partition(".")[0]
    return {stem, *(name for name in before if before[name] != after.get(name))} - {""}


def _declarations(content: bytes) -> dict[str, list[str]]:
    source = decoded(content)
    found = list(_DECLARATION.finditer(source))
    ends = [*(match.start() for match in found[1:]), len(source)]
    parts: dict[str, list[str]] = defaultdict(list)
    for match, end in zip(found, ends, strict=False):
        parts[match[1] or match[2]] += source[match.start() : end].split()
    return parts


def mentions(snapshot: CommitFiles, names: Mapping[str, set[str]], among: Sequence[str]) -> dict[str, set[str]]:
    """For each path, the files that hold its file name, and the source files that hold one of its other `names`."""
    namesakes = Counter(path.rpartition("/")[2] for path in snapshot.files)
    wanted = {name for path, others in names.items() for name in (*_spellings(path), *others)}
    holders = _holders(snapshot, wanted, among)
    found = {}
    for path, others in names.items():
        file_name, with_folder = _spellings(path)
        users = holders[file_name] | holders[with_folder]
        if namesakes[file_name] > 1:
            # One of many `config.json` is meant only by its neighbours, or together with its folder.
            near = {user for user in users if user.startswith(folder_of(path))}
            users = near | holders[with_folder]
        users |= {user for name in others for user in holders[name] if _may_call(user, path)}
        found[path] = users - {path}
    return found


def _holders(snapshot: CommitFiles, names: set[str], among: Sequence[str]) -> dict[str, set[str]]:
    holders: dict[str, set[str]] = defaultdict(set)
    patterns = {name: re.compile(rb"(?<![\w-])%s(?![\w-])" % re.escape(name.encode())) for name in names}
    for path, content in snapshot.read_many(path for path in among if suffix_of(path) not in _NOT_CODE):
        for name, pattern in patterns.items():
            if name.encode() in content and pattern.search(content):
                holders[name].add(path)
    return holders


def _spellings(path: str) -> tuple[str, str]:
    names = path.split("/")
    return names[-1], "/".join(names[-2:])


def _may_call(user: str, path: str) -> bool:
    families = ({".kt", ".kts", ".scala", ".groovy", ".java"}, {".ex", ".exs"}, {".pl", ".pm"}, {".swift", ".m", ".mm"})
    pair = {suffix_of(user), suffix_of(path)}
    is_schema = suffix_of(path) in (".sql", ".proto", ".graphql")
    return len(pair) == 1 or is_schema or any(pair <= family for family in families)
