"""What follows from one task being part of another, in every format."""

from collections import defaultdict

from gitledger.importers.items import Item, Source


def arrange(source: Source) -> None:
    """A parent waits for its children. They wait for what it waits for, and are set aside with it."""
    children: dict[str, list[Item]] = defaultdict(list)
    known = {item.id for item in source.items} | source.left_out
    for item in source.items:
        if item.parent is None:
            continue
        item.fields["parent"] = item.parent
        children[item.parent].append(item)
        if item.parent not in known and not item.is_finished:
            source.losses.add(item.id, "a parent", "it is not in the source, and is only noted in the task's origin")
    for parent in source.items:
        if parent.standing == "done" or parent.id not in children:
            continue
        _hand_down(parent, _descendants(parent, children), source)
        if not parent.is_finished:
            parent.implied += [child.id for child in children[parent.id] if child.standing != "cancelled"]


def park_with_parent(child: Item, parent: Item, source: Source) -> None:
    if not child.is_finished and child.standing != "parked":
        child.standing = "parked"
        source.losses.add(child.id, "an open child's state", f"its parent is {parent.standing}, so it arrives parked")


def _hand_down(parent: Item, family: list[Item], source: Source) -> None:
    # A parent that waits for its own children does not make them wait for each other.
    names = {child.id for child in family}
    blockers = [name for name in parent.depends_on if name not in names]
    for child in family:
        if not child.is_finished:
            child.implied += blockers
        if parent.standing in ("parked", "cancelled"):
            park_with_parent(child, parent, source)


def _descendants(parent: Item, children: dict[str, list[Item]]) -> list[Item]:
    found, seen = list(children[parent.id]), {parent.id}
    for child in found:
        if child.id not in seen:
            seen.add(child.id)
            found += children.get(child.id, ())
    return [child for child in found if child is not parent]
