"""Who may use a file that no grammar here can read: the files in which its name occurs."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.languages import suffix_of
from gitledger.impact.syntax import folder_of, is_test
from gitledger.system.textfile import decoded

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
