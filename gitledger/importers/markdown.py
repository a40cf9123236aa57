"""Finding the boxes of a Markdown checklist, with the headings above them and the lines below."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gitledger import lazy
from gitledger.format import limits
from gitledger.importers.items import one_line
from gitledger.system.jsonfile import bad_line
from gitledger.system.textfile import unfenced

with lazy.imports():
    import markdown_it


MOST_CHARACTERS = 4_000_000
MOST_LINES = 100_000
MOST_DEPTH = 20
_BULLET = r"(?:[-*+•–]|[0-9]{1,9}[.)])"
_BLANKS = r"[ \t\xa0\u3000]"
# People leave out the bullet and the spaces. Then only the usual marks make a box, and a link makes none.
BOX = re.compile(
    rf"^(?P<indent>(?:{_BLANKS}|>)*+)"
    rf"(?:{_BULLET}{_BLANKS}*+\[ ?(?P<mark>[^\]\s0-9]\ufe0f?) ?\](?=\\?\*?{_BLANKS})"
    rf"|(?:{_BULLET}{_BLANKS}*+)?\[{_BLANKS}{{0,2}}(?P<tick>[xX]?) ?\](?![(\[:,;]))"
    rf"(?P<star>\\?\*(?!\*))?{_BLANKS}*+(?P<text>\S.*)",
    re.MULTILINE,
)
_PLAIN_BULLET = re.compile(rf"\s*{_BULLET}\s")
_MARGIN = re.compile(rf"^(?:[ \t>]|{_BULLET}(?=\s))++", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FRONT_MATTER = re.compile(r"\A\s*+---[ \t]*\n[\w-]+:.*?\n---[ \t]*$", re.DOTALL | re.MULTILINE)


class Section(NamedTuple):
    line: int
    headings: tuple[str, ...]
    """From the outermost."""


@dataclass(eq=False)
class Box:
    line: int
    indent: int
    mark: str
    """What stands between the brackets, without blanks."""
    is_starred: bool
    text: str
    section: Section
    parent: "Box | None"
    details: list[int] = field(default_factory=list)
    """The lines that belong to it, and to no box inside it."""


@dataclass
class Page:
    lines: dict[int, str]
    boxes: list[Box] = field(default_factory=list)
    code_blocks: list[str] = field(default_factory=list)
    hidden_boxes: list[int] = field(default_factory=list)
    """The lines of those in code or in a comment."""
    plain_bullets: list[int] = field(default_factory=list)
    """The lines of those that belong to no box."""


class _Block(NamedTuple):
    kind: Literal["heading", "text", "code", "comment"]
    lines: range
    content: str
    level: int = 0


def read_page(text: str, name: str) -> Page:
    hint = "split it into several files"
    limits.check_size(f"characters in {name}", text, MOST_CHARACTERS, hint)
    text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
    limits.check_size(f"lines in {name}", range(text.count("\n")), MOST_LINES, hint)
    # One line can open many lists, and each costs the parser as much as a line.
    marks = sum(len(margin.replace(">", "> ").split()) for margin in _MARGIN.findall(text))
    limits.check_size(f"bullets and quotation marks in {name}", range(marks), MOST_LINES, hint)
    reader = _Reader(Page(dict(enumerate(text.split("\n"), 1))), name)
    for block in _blocks(text, name):
        reader.add(block)
    return reader.page


def as_typed(text: str) -> str:
    """Without the fence or the colours that copying from a chat or a terminal adds."""
    return unfenced(_COLOUR.sub("", text))


def with_boxes(text: str) -> str:
    """Each outer bullet as an open box."""
    return re.sub(rf"(?m)^ ?{_BULLET}{_BLANKS}(?=.*\w)", "- [ ] ", text)


def _blocks(text: str, name: str) -> list[_Block]:
    # People indent lists as they like, so indenting makes no code. A box's text is kept as it was typed.
    parser = markdown_it.MarkdownIt("commonmark", {"maxNesting": 2 * MOST_DEPTH + 2})
    tokens = parser.disable(["code", "reference", "inline", "text_join"]).parse(text)
    blocks = []
    for index, token in enumerate(tokens):
        if token.map is None:
            continue
        lines = range(token.map[0] + 1, token.map[1] + 1)
        # The parser drops what lies deeper, without a word.
        if token.level > 2 * MOST_DEPTH:
            raise _too_deep(name, lines[0])
        if token.type == "heading_open" and not BOX.search(tokens[index + 1].content):
            blocks.append(_Block("heading", lines, tokens[index + 1].content, int(token.tag[1:])))
        elif token.type == "fence":
            blocks.append(_Block("code", lines, token.content))
        elif token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            blocks.append(_Block("comment", lines, token.content))
        elif token.type in ("paragraph_open", "html_block", "heading_open"):
            blocks.append(_Block("text", lines, ""))
    return blocks


def _too_deep(name: str, line: int) -> Exception:
    return bad_line(name, line, f"the list is nested more than {MOST_DEPTH} deep", "indent it less")


class _Reader:
    """A line belongs to the nearest box above that is indented less, or that its paragraph began with."""

    def __init__(self, page: Page, name: str) -> None:
        self.page = page
        self._name = name
        self._headings: dict[int, str] = {}
        self._section = Section(0, ())
        self._open: list[Box] = []

    def add(self, block: _Block) -> None:
        if block.kind == "heading":
            self._add_heading(block)
            return
        self._close_to(_indent(self.page.lines[block.lines[0]]))
        if block.kind == "code":
            self.page.code_blocks.append(block.content)
        for number in block.lines:
            line = self.page.lines[number]
            box = BOX.match(line)
            if box and block.kind == "text":
                self._add_box(number, box)
            elif self._open:
                self._open[-1].details.append(number)
            elif box:
                self.page.hidden_boxes.append(number)
            elif block.kind == "text" and _PLAIN_BULLET.match(line):
                self.page.plain_bullets.append(number)

    def _add_heading(self, block: _Block) -> None:
        self._close_to(_indent(self.page.lines[block.lines[0]]))
        if self._open:
            self._open[-1].details += block.lines
            return
        self._headings = {level: text for level, text in self._headings.items() if level < block.level}
        self._headings[block.level] = one_line(block.content[: limits.NAME])
        self._section = Section(block.lines[0], tuple(self._headings.values()))

    def _add_box(self, number: int, found: re.Match[str]) -> None:
        indent = _indent(found[0])
        self._close_to(indent)
        if len(self._open) >= MOST_DEPTH:
            raise _too_deep(self._name, number)
        parent = self._open[-1] if self._open else None
        mark = (found["mark"] or found["tick"]).rstrip("\ufe0f")
        box = Box(number, indent, mark, bool(found["star"]), one_line(found["text"]), self._section, parent)
        self.page.boxes.append(box)
        self._open.append(box)

    def _close_to(self, indent: int) -> None:
        # One space more is a slip of the hand, as it is to Markdown.
        while self._open and self._open[-1].indent + 1 >= indent:
            self._open.pop()


def _indent(line: str) -> int:
    margin = line[: len(line) - len(line.lstrip(" \t\xa0\u3000>"))]
    return len(margin.replace("\u3000", "  ").expandtabs(4))
