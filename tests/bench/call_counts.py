"""A count of each function's callers that shares nothing with the analysis but the grammars.

It matches calls in the syntax tree to functions by name. So it takes only functions whose name is defined once, and of
methods only those with a name of several words: `.get(` says nothing about whose `get` it is.
"""

import importlib
import re
from collections import defaultdict
from typing import NamedTuple

from tree_sitter import Language, Parser

GRAMMARS = {
    "py": ("python", "language"),
    "js": ("javascript", "language"),
    "ts": ("typescript", "language_typescript"),
    "tsx": ("typescript", "language_tsx"),
    "go": ("go", "language"),
    "rs": ("rust", "language"),
    "java": ("java", "language"),
    "cs": ("c_sharp", "language"),
    "c": ("c", "language"),
    "rb": ("ruby", "language"),
    "php": ("php", "language_php"),
}
FUNCTIONS = {
    "function_definition", "function_declaration", "function_item", "method_definition", "method_declaration",
    "constructor_declaration", "method", "singleton_method",
}  # fmt: skip
CALLS = re.compile(r"call|.*call_expression|method_invocation|invocation_expression")
TESTS = re.compile(r"(^|[/._-])(tests?|spec|__tests__)[/._]|Tests?[./]")
SEVERAL_WORDS = re.compile(r"[a-z][A-Z]|[a-z]_[a-z]")


class Function(NamedTuple):
    path: str
    name: str
    start: int
    end: int
    parameters: int | None
    """Where its list of parameters opens."""
    is_method: bool

    def removed_from(self, source):
        return source[: self.start] + source[self.end :]

    def widened_in(self, source):
        suffix = self.path.rpartition(".")[2]
        extra = {"go": b"extra int", "rs": b"extra: u8", "php": b"$extra"}.get(suffix, b"extra")
        extra = b"int extra" if suffix in ("java", "cs", "c") else extra
        at = self.parameters + 1
        comma = b"" if source[at:].lstrip().startswith(b")") else b", "
        return source[:at] + extra + comma + source[at:]


def function_at(node, path):
    """The function that a node defines, if it is one, or a constant that holds one."""
    value = node.child_by_field_name("value") if node.type == "variable_declarator" else None
    if value is not None and value.type in ("arrow_function", "function_expression"):
        signature, whole = value, node.parent
    elif node.type in FUNCTIONS:
        signature, whole = node.child_by_field_name("declarator") or node, node
    else:
        return None
    name = node.child_by_field_name("name") or signature.child_by_field_name("declarator")
    parameters = signature.child_by_field_name("parameters")
    if whole.parent.type in ("export_statement", "decorated_definition"):
        whole = whole.parent
    opening = parameters.start_byte if parameters and parameters.text.startswith(b"(") else None
    is_method = whole.parent.parent is not None or node.type == "method_declaration"
    return name and Function(path, name.text.decode(), whole.start_byte, whole.end_byte, opening, is_method)


def most_used(snapshot, wanted):
    """Functions outside the tests, each with the number of functions and files outside the tests that call it."""
    defined, callers, nested = defaultdict(list), defaultdict(set), set()
    paths = [path for path in snapshot.files if path.rpartition(".")[2] in GRAMMARS and not TESTS.search(path)]
    for path, source in snapshot.read_many(paths):
        module, function = GRAMMARS[path.rpartition(".")[2]]
        language = Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function)())
        family = "js" if module.endswith("script") else module
        pending = [(Parser(language).parse(source).root_node, None)]
        while pending:
            node, outer = pending.pop()
            if found := function_at(node, path):
                defined[family, found.name].append(found)
                nested |= {found} if outer else set()
            elif CALLS.fullmatch(node.type):
                callee = next(filter(None, map(node.child_by_field_name, ("function", "method", "name"))), None)
                if callee and (name := re.search(r"(\.)?([\w$?!]+)$", callee.text[-200:].decode(errors="replace"))):
                    is_qualified = bool(name[1])
                    callers[family, name[2]].add((path, outer and outer.start, is_qualified))
            pending += [(child, outer or found) for child in node.named_children]
    counts = {}
    for key, (function, *namesakes) in defined.items():
        is_plain = not SEVERAL_WORDS.search(function.name)
        if namesakes or function in nested or function.parameters is None or (is_plain and function.is_method):
            continue
        calling = {call[:2] for call in callers[key] if not (is_plain and call[2])}
        counts[function] = len(calling - {(function.path, function.start)})
    return sorted(counts.items(), key=lambda item: -item[1])[:wanted]
