"""A Trello board's JSON export. Its CSV export is read as a spreadsheet."""

from collections import defaultdict
from typing import Any

from gitledger.importers.items import Item, Source, Standing, StateWords, sectioned
from gitledger.importers.records import SourceRecord
from gitledger.importers.states import set_archived, set_state, word


def is_a_board(value: Any) -> bool:
    return isinstance(value, dict) and {"cards", "lists"} <= {name.lower() for name in value}


def read(board: SourceRecord, states: StateWords) -> Source:
    source = Source("trello", states=states)
    lists = {each.id(): each for each in board.parts("lists")}
    members = {each.id(): each.line("username") for each in board.parts("members")}
    checklists = defaultdict(list)
    for checklist in board.parts("checklists"):
        checklists[checklist.line("id_card")].append(_checklist(checklist))
    for card in board.parts("cards"):
        if card.flag("is_template") or card.line("card_role"):
            source.leave_out(card.id(), "a template, separator or link card")
            continue
        text = sectioned(card.text("desc"), {"Checklists": "\n\n".join(checklists[card.id()])})
        item = Item(card.id(), card.place, card.line("name"), text)
        people = {
            "labels": [label.line("name") for label in card.parts("labels")],
            "assignee": [members.get(each, each) for each in card.texts("id_members")],
        }
        item.fields = card.keep("due", "short_url")
        item.fields |= {name: ", ".join(filter(None, values)) for name, values in people.items() if any(values)}
        _set_standing(item, card, lists.get(card.line("id_list")), source)
        _report_rest(card, source)
        source.items.append(item)
    return source


def _checklist(checklist: SourceRecord) -> str:
    steps = [(word(step.line("state")) == "complete", step.line("name")) for step in checklist.parts("check_items")]
    return "\n".join([checklist.line("name"), *(f"- [{'x' if is_done else ' '}] {name}" for is_done, name in steps)])


def _set_standing(item: Item, card: SourceRecord, column: SourceRecord | None, source: Source) -> None:
    if column is None:
        raise card.fault("its list is not on the board")
    is_archived = card.flag("closed") or column.flag("closed")
    fallback: Standing | None = "cancelled" if is_archived else None
    set_state(item, "done" if card.flag("due_complete") else column.line("name"), source, fallback)
    if is_archived:
        set_archived(item, source)


def _report_rest(card: SourceRecord, source: Source) -> None:
    """Most of a card's other fields say how it is drawn."""
    badges = card.part("badges")
    for name in ("comments", "attachments"):
        if badges.count(name):
            source.losses.add(card.id(), name)
    if card.get("custom_field_items"):
        source.losses.add(card.id(), "custom fields")
