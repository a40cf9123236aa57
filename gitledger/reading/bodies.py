"""What the body of a test or of its helper does: what it asserts, for which cases, and what keeps it from failing.

The four grammars name their nodes much alike, so one walk serves them all. A `Dialect` says what differs.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from gitledger.impact.syntax import text

if TYPE_CHECKING:
    from tree_sitter import Node

SKIPPED = "is skipped, or allowed to fail"
UNREACHED = "has an assertion that can no longer fail"
_RETURNS_EARLY = "may return before it asserts anything"

CALLS = {"call", "call_expression", "macro_invocation"}
FUNCTIONS = {
    "function_definition", "lambda", "function_declaration", "function_expression", "arrow_function",
    "generator_function", "method_definition", "func_literal", "function_item", "closure_expression",
}  # fmt: skip
_STRINGS = {"string", "template_string", "interpreted_string_literal", "raw_string_literal", "string_literal"}
_BRANCHES = {"if_statement", "if_expression", "while_statement", "while_expression"}
_EXITS = {"return_statement", "return_expression", "continue_statement", "continue_expression", "break_statement"}
_BLOCKS = {"block", "statement_block", "statement_list"}
_LOOPS = {"for_statement": "right", "for_in_statement": "right", "range_clause": "right", "for_expression": "value"}
_TABLES = {"list", "tuple", "set", "dictionary", "array", "object", "array_expression", "literal_value"}
_WRAPPERS = {"parenthesized_expression", "reference_expression", "as_expression", "satisfies_expression"}
_BINDINGS = {
    "assignment": ("left", "right"),
    "short_var_declaration": ("left", "right"),
    "variable_declarator": ("name", "value"),
    "var_spec": ("name", "value"),
    "const_item": ("name", "value"),
    "static_item": ("name", "value"),
    "let_declaration": ("pattern", "value"),
}
_KEEPS_ROWS = re.compile(r"enumerate|sorted|list|tuple|reversed|items|values|entries|iter|into_iter|copied|cloned")
_OPERATION = re.compile(r"^(?:bin|un)ary_|_operator$")
_NAME = re.compile(r"[^\W\d][\w$]*")
_TRUE, _FALSE = {"True", "true", "1"}, {"False", "false", "0", "None", "null"}
_CONSTANTS = _TRUE | _FALSE | {"nil", "undefined", "not", "is", "in"}
_COMPARISONS = {"==", "===", "is", "<=", ">="}

Tokens = tuple[str, ...]


class Line(NamedTuple):
    key: Tokens
    """What is compared: the same whatever the layout, the comments and the kind of quotes."""
    shown: str


class Mark(NamedTuple):
    """Something that keeps a test from running, or from failing. Only one that a test gains is a loss."""

    why: str
    key: Tokens
    shown: str


class Call(NamedTuple):
    """A call that is an assertion if what it calls turns out to assert."""

    name: str
    line: Line
    is_sure: bool
    hindrance: Mark | None


@dataclass
class Body:
    key: Tokens = ()
    assertions: list[Line] = field(default_factory=list)
    always_asserts: bool = False
    """Whether one of them stands under no condition."""
    marks: list[Mark] = field(default_factory=list)
    cases: list[Line] = field(default_factory=list)
    tables: set[str] = field(default_factory=set)
    """The names of the tables, defined outside it, that it takes cases from."""
    rows: list[Line] = field(default_factory=list)
    """Of a variable that holds a table."""
    values: list[Line] = field(default_factory=list)
    """The lines that set the variables which its assertions name."""
    uses: set[str] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    """The names of what it calls, but for its assertions."""
    steps: list[Call] = field(default_factory=list)
    """The calls that are whole statements."""

    def within(self, outer: "Body") -> "Body":
        """With what a class, a suite or a file gives each of its tests."""
        return replace(
            self,
            marks=[*outer.marks, *self.marks],
            cases=[*outer.cases, *self.cases],
            tables=outer.tables | self.tables,
            uses=outer.uses | self.uses,
        )

    def take_cases(self, table: "Node | None") -> None:
        table = _unwrapped(table)
        if table and table.type == "identifier":
            self.tables.add(text(table))
        else:
            self.cases += rows(table)


class Dialect(NamedTuple):
    operands: Callable[["Node"], Sequence[Tokens] | None]
    """What an assertion compares; nothing for one that fails outright; `None` if the node is no assertion."""
    skips: re.Pattern[str]
    """Matches the start of a call or a `raise` that ends a test without failing it."""
    subtests: re.Pattern[str] | None = None
    """Matches the start of a call that runs a subtest under a fixed name."""
    swallowed: Callable[["Node"], "Node | None"] | None = None
    """The block whose failures the node catches and drops."""


def tokens(node: "Node | None") -> Tokens:
    found: list[str] = []
    waiting = [node] if node else []
    while waiting:
        node = waiting.pop()
        kind = node.type
        if kind in _STRINGS:
            found.append('"' + re.sub(r"""^\w*["'`]+|["'`]+$|\\(?=["'])|\r""", "", text(node)))
        elif kind.endswith("comment") or kind in (",", ";", "line_continuation") or _is_docstring(node):
            continue
        elif kind == "parenthesized_expression" and node.parent and not _OPERATION.search(node.parent.type):
            waiting += reversed(node.named_children)
        elif node.child_count:
            waiting += reversed(node.children)
        else:
            found.append(text(node))
    return tuple(found)


def _is_docstring(node: "Node") -> bool:
    return node.type == "expression_statement" and node.child_count == 1 and node.children[0].type == "string"


def line(node: "Node") -> Line:
    return Line(tokens(node), text(node))


def heading(node: "Node") -> str:
    return text(node).partition("\n")[0]


def names(key: Iterable[str]) -> set[str]:
    return {token for token in key if _NAME.fullmatch(token)}


def literals(key: Iterable[str]) -> set[str]:
    return {token for token in key if token[:1] == '"' or token[:1].isdigit()}


def parts(node: "Node | None") -> list["Node"]:
    """The named children, without comments."""
    return [child for child in node.named_children if not child.type.endswith("comment")] if node else []


def callee(node: "Node") -> str:
    return "".join(text(node.child_by_field_name("function") or node.child_by_field_name("macro")).split())


def arguments(call: "Node") -> list["Node"]:
    return parts(call.child_by_field_name("arguments"))


def descendants(node: "Node") -> Iterator["Node"]:
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(node.named_children)


def binding(node: "Node") -> tuple[str, "Node"] | None:
    """The name and the value, if the node gives a variable one."""
    if node.type in _BINDINGS:
        name, value = map(node.child_by_field_name, _BINDINGS[node.type])
        if name and value:
            return text(name), value
    return None


def iterated(node: "Node") -> "Node | None":
    """What a loop, or a call of `forEach`, goes through."""
    if node.type in _LOOPS:
        return node.child_by_field_name(_LOOPS[node.type])
    function = node.child_by_field_name("function") if node.type == "call_expression" else None
    if function and text(function.child_by_field_name("property")) == "forEach":
        return function.child_by_field_name("object")
    return None


def rows(table: "Node | None") -> list[Line]:
    table = _unwrapped(table)
    if table and table.type == "macro_invocation" and callee(table) == "vec":
        return [Line(key, " ".join(key)) for key in split_at_commas(table.named_children[-1])]
    if table and table.type == "template_string":
        return [Line(tuple(row.split()), row) for row in text(table).split("\n") if "${" in row]
    return [line(row) for row in parts(table)] if table and table.type in _TABLES else []


def split_at_commas(group: "Node") -> list[Tokens]:
    """The arguments of a Rust macro, which the grammar leaves as a row of tokens."""
    found: list[list[str]] = [[]]
    for child in group.children[1:-1]:
        if child.type == ",":
            found.append([])
        else:
            found[-1] += tokens(child)
    return [tuple(each) for each in found if each]


def _unwrapped(node: "Node | None") -> "Node | None":
    while node:
        if node.type in _WRAPPERS or (node.type == "expression_list" and node.named_child_count == 1):
            node = parts(node)[0]
        elif node.type == "composite_literal":
            node = node.child_by_field_name("body")
        elif node.type in ("call", "call_expression") and _KEEPS_ROWS.fullmatch(callee(node).rpartition(".")[2]):
            node = next(iter(arguments(node) or parts(node.child_by_field_name("function"))), None)
        else:
            break
    return node


def read_body(node: "Node | None", dialect: Dialect) -> Body:
    key = tokens(node)
    body = Body(key, uses=names(key), rows=rows(node))
    if node:
        _Walk(body, dialect).visit(node, _Place())
    return body


class _Place(NamedTuple):
    conditions: tuple[Line, ...] = ()
    optional: int = 0
    """How many of the conditions have no `else`."""
    dead: str = ""
    """The line that keeps code here from running, or from failing the test."""


class _Walk:
    def __init__(self, body: Body, dialect: Dialect) -> None:
        self._body = body
        self._dialect = dialect
        self._counts = Counter(body.key)
        self._variables: dict[str, Node] = {}
        self._asserted: set[str] = set()
        self._early_exit = ""
        self._has_asserted = False

    def visit(self, node: "Node", place: _Place) -> None:
        if (operands := self._dialect.operands(node)) is not None:
            self._assertion(node, operands, place)
            self._body.calls |= {_last_name(each) for each in descendants(node) if self._is_plain_call(each)}
            return
        self._note(node, place)
        if node.type in _BRANCHES:
            self._branch(node, place)
        elif node.type in FUNCTIONS:
            self._function(node, place)
        elif node.type == "binary_expression" and text(node.child_by_field_name("operator")) in ("&&", "||"):
            left, right = parts(node)
            self.visit(left, place)
            self.visit(right, place._replace(optional=place.optional + 1))
        else:
            self._children(node, place)
        if node.type in _EXITS and not self._has_asserted:
            self._early_exit = " ".join([*(each.shown for each in place.conditions[-1:]), text(node)])

    def _is_plain_call(self, node: "Node") -> bool:
        return node.type in CALLS and self._dialect.operands(node) is None

    def _note(self, node: "Node", place: _Place) -> None:
        if bound := binding(node):
            self._variables[bound[0]] = bound[1]
            self._asserted.discard(bound[0])
        if table := _unwrapped(iterated(node)):
            self._body.take_cases(self._variables.get(text(table), table))
        if node.type not in CALLS and node.type != "raise_statement":
            return
        start = heading(node)
        if self._dialect.skips.match(start):
            key = tuple(token for condition in place.conditions for token in condition.key)
            modules = tokens(node)[:5] if "importorskip" in start else ()
            self._body.marks.append(Mark(SKIPPED, key + modules, text(node)))
        elif self._dialect.subtests and self._dialect.subtests.match(start) and not place.dead:
            self._body.cases.append(Line(tokens(arguments(node)[0]), start))
        if node.type in CALLS and not place.dead:
            self._body.calls.add(_last_name(node))
        if node.type in CALLS and node.parent and node.parent.type in ("expression_statement", "block", "await"):
            self._body.steps.append(Call(_last_name(node), line(node), not place.optional, self._hindrance(place)))

    def _hindrance(self, place: _Place) -> Mark | None:
        if place.dead:
            return Mark(UNREACHED, (), place.dead)
        return Mark(_RETURNS_EARLY, (), self._early_exit) if self._early_exit else None

    def _children(self, node: "Node", place: _Place) -> None:
        swallowed = self._dialect.swallowed(node) if self._dialect.swallowed else None
        for child in node.named_children:
            self.visit(child, place._replace(dead=heading(node)) if child == swallowed else place)
            statement = child.named_children[0] if child.type == "expression_statement" and parts(child) else child
            if node.type in _BLOCKS and statement.type in _EXITS:
                place = place._replace(dead=heading(child))

    def _branch(self, node: "Node", place: _Place) -> None:
        condition = node.child_by_field_name("condition")
        taken = node.child_by_field_name("consequence") or node.child_by_field_name("body")
        key = tokens(node.child_by_field_name("initializer")) + tokens(condition)
        conditions = (*place.conditions, Line(key, heading(node)))
        is_optional = node.type.startswith("if") and not node.child_by_field_name("alternative")
        for child in node.named_children:
            if child != taken and not child.type.startswith("el"):
                self.visit(child, place)
                continue
            is_dead = is_never_true(tokens(condition)) if child == taken else _is_always_true(tokens(condition))
            self.visit(
                child, _Place(conditions, place.optional + is_optional, heading(node) if is_dead else place.dead)
            )

    def _function(self, node: "Node", place: _Place) -> None:
        """A `return` in an inner function leaves only that. One that nothing names is never called."""
        holder = node.parent
        if holder and holder.type == "expression_list":
            holder = holder.parent
        bound = binding(holder) if holder else None
        is_statement = holder and holder.type in _BLOCKS and holder.parent and "class" not in holder.parent.type
        name = bound[0] if bound else text(node.child_by_field_name("name")) if is_statement else ""
        if name == "_" or self._counts[name] == 1:
            place = place._replace(dead=heading(node))
        outer_exit, had_asserted = self._early_exit, self._has_asserted
        self._has_asserted = False
        self._children(node, place)
        self._early_exit, self._has_asserted = outer_exit, had_asserted or self._has_asserted

    def _assertion(self, node: "Node", operands: Sequence[Tokens], place: _Place) -> None:
        found, optional = line(node), place.optional
        fails_outright = not operands or (len(operands[0]) == 1 and operands[0][0] in _FALSE and len(operands) == 1)
        if fails_outright and place.conditions:
            # In `if got != want { fail }`, the condition is the assertion.
            found, optional = place.conditions[-1], optional - 1
        elif not fails_outright and _cannot_fail(operands):
            if _is_always_true(operands[0]) and names(operands[0]) - _CONSTANTS:
                self._body.marks.append(Mark(UNREACHED, (), text(node)))
            return
        if hindrance := self._hindrance(place):
            self._body.marks.append(hindrance)
        if place.dead:
            return
        self._early_exit, self._has_asserted = "", True
        self._body.assertions.append(found)
        for name in sorted(name for name in names(found.key) - self._asserted if name in self._variables):
            self._asserted.add(name)
            self._body.values.append(Line(tokens(self._variables[name]), f"{name} = {text(self._variables[name])}"))
        self._body.always_asserts |= optional <= 0


def _last_name(call: "Node") -> str:
    return re.split(r"[.:]", callee(call))[-1]


def _cannot_fail(operands: Sequence[Tokens]) -> bool:
    first = operands[0]
    if len(operands) > 1 and first == operands[1]:
        return True
    is_constant = not any(names(operand) - _CONSTANTS for operand in operands[:2])
    return is_constant or _is_always_true(first)


def _is_always_true(key: Tokens) -> bool:
    middle = len(key) // 2
    if key and key[middle] in _COMPARISONS and key[:middle] == key[middle + 1 :]:
        return True
    return _is_decided(key, _TRUE, ("or", "||"))


def is_never_true(key: Tokens) -> bool:
    middle = len(key) // 2
    if key and key[middle] == "!=" and key[:middle] == key[middle + 1 :]:
        return True
    return _is_decided(key, _FALSE, ("and", "&&"))


def _is_decided(key: Tokens, constants: set[str], operators: Tokens) -> bool:
    """Whether a condition is one of the constants, or has one at either end that decides it."""
    if len(key) < 3:
        return len(key) == 1 and key[0] in constants
    return (key[0] in constants and key[1] in operators) or (key[-1] in constants and key[-2] in operators)
