"""One side's source file with the other side's tests inside it."""

from gitledger.reading.bodies import tokens
from gitledger.reading.languages import conventions_of
from gitledger.reading.project import Project


def spliced(code: Project, path: str, tests: Project, tests_path: str) -> bytes:
    source, donor = code.tree.read(path), tests.tree.read(tests_path)
    places, given = code.inner_tests(path), tests.inner_tests(tests_path)
    edits = []
    for key, place in places.items():
        part = given.get(key)
        replacement = donor[part.start : part.end] if part else b""
        edits.append((place.start, place.end, replacement or place.stand_in))
    for key, part in given.items():
        if key not in places and part.parent is not None and part.parent in places:
            end = places[part.parent].end
            edits.append((end, end, b"\n" + donor[part.start : part.end] + b"\n"))
    pieces, done = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [source[done:start], replacement]
        done = max(done, end)
    return b"".join([*pieces, source[done:]])


def has_same_code(old: Project, new: Project, path: str) -> bool:
    conventions = conventions_of(path)
    assert conventions
    restored = conventions.language.parse(path, spliced(new, path, old, path))
    return tokens(restored.root) == tokens(old.parsed(path).root)
