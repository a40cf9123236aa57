"""The outside code that a change brings in."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gitledger.impact.graph import is_vendored
from gitledger.reading.conventions import LOCAL, PUBLISHED, Conventions, Dependency
from gitledger.reading.findings import Finding, finding
from gitledger.reading.languages import CONVENTIONS, python
from gitledger.reading.project import Project
from gitledger.reading.tree import Unreadable, name_of, understanding

_MOST_DEPENDENCIES = 10_000
_MOST_CHARACTERS = 4_000_000
_LOCK_FILES = {
    "package-lock.json",
    "npm-shrinkwrap.json",
    "yarn.lock",
    "pnpm-lock.yaml",
    "uv.lock",
    "poetry.lock",
    "Cargo.lock",
}
_LOCKED_SOURCE = re.compile(
    r"""(?:\bresolved"?:? +|tarball: |\b(?:url|source|registry|git) = )"?(?:\w+\+)?\w+://([^/"\s]+).*"""
)


def manifest_kind(path: str, project: Project) -> Conventions | None:
    if path in project.started.requirements:
        return python.CONVENTIONS
    if is_vendored(path) or project.is_data(path):
        return None
    return next((conventions for conventions in CONVENTIONS if conventions.manifests.search(path)), None)


def declared(path: str, project: Project) -> list[Dependency]:
    """Nothing for a file that is no manifest."""
    conventions = manifest_kind(path, project)
    if conventions is None or path not in project.tree:
        return []
    found, characters = [], 0
    with understanding(path):
        for dependency in conventions.dependencies(path, project.tree):
            if not all(isinstance(part, str) for part in dependency):
                raise TypeError(dependency)
            found.append(dependency)
            characters += len(dependency.line)
            if len(found) > _MOST_DEPENDENCIES or characters > _MOST_CHARACTERS:
                raise Unreadable(path, "names too many dependencies")
    return found


def new_dependencies(old: Project, new: Project, changed: Sequence[str]) -> Iterator[Finding]:
    for conventions in CONVENTIONS:
        paths = [path for path in changed if manifest_kind(path, new) is conventions]
        # Any text file may be one that a requirements file includes.
        if conventions is python.CONVENTIONS and any(path.endswith((".txt", ".in", ".pip")) for path in changed):
            paths += sorted(set(_manifests(conventions, new)) - set(paths))
        if paths:
            yield from _new_in(paths, conventions, old, new, set(changed))
    yield from _edited_copies(changed)
    for path in changed:
        if name_of(path) in _LOCK_FILES and not new.is_data(path):
            yield from _new_hosts(path, old, new)


def _manifests(conventions: Conventions, project: Project) -> list[str]:
    named = (path for path in project.tree.files if conventions.manifests.search(path))
    paths = [path for path in (*named, *project.started.requirements) if manifest_kind(path, project) is conventions]
    project.tree.load(paths)
    return paths


def _new_in(
    paths: list[str], conventions: Conventions, old: Project, new: Project, changed: set[str]
) -> Iterator[Finding]:
    known: dict[str, dict[str, str]] = {}
    for path in _manifests(conventions, old):
        with suppress(Unreadable):
            for dependency in declared(path, old):
                known.setdefault(dependency.name, {}).setdefault(dependency.source, dependency.line)
    for path in paths:
        try:
            wanted = declared(path, new)
        except Unreadable as error:
            if error.path in changed or path in changed:
                yield finding("new_dependency", f"{error}, so its dependencies are not known", path)
            continue
        local = {dependency.name for dependency in wanted if dependency.source == LOCAL}
        for name, source, line in wanted:
            sources = known.setdefault(name, {})
            is_own = name in local and source in ("", LOCAL) and not sources.keys() - {LOCAL}
            if source in sources or is_own or source == PUBLISHED or (PUBLISHED in sources and source in ("", LOCAL)):
                continue
            if not name:
                detail = f"{path} takes packages from {source}"
            elif sources:
                detail = f"{path} takes {name} from another source: {source or 'the registry'}"
            else:
                detail = f"{path} adds the dependency {name}"
            yield finding("new_dependency", detail, path, "", next(iter(sources.values()), "") if name else "", line)
            sources[source] = line


def _edited_copies(changed: Sequence[str]) -> Iterator[Finding]:
    """A new version changes a manifest too."""
    has_new_version = any(name_of(path) in ("go.mod", "package.json") and not is_vendored(path) for path in changed)
    copy = next(filter(is_vendored, changed), None)
    if copy and not has_new_version:
        yield finding("new_dependency", f"{copy} is a copy of a dependency, and changes while no manifest does", copy)


def _new_hosts(path: str, old: Project, new: Project) -> Iterator[Finding]:
    # A lock file is often larger than what is read, and it is no manifest.
    with suppress(Unreadable):
        known = {found[1] for found in _LOCKED_SOURCE.finditer(old.tree.text(path))}
        for found in _LOCKED_SOURCE.finditer(new.tree.text(path)):
            if known and found[1] not in known:
                known.add(found[1])
                if len(known) > _MOST_DEPENDENCIES:
                    yield finding("new_dependency", f"{path} names too many hosts to list", path)
                    return
                host = found[1].rpartition("@")[2]
                yield finding("new_dependency", f"{path} takes a package from {host}", path, "", "", found[0])
