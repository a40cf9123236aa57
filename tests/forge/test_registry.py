"""No caller asks which forge it has."""

import ast
from pathlib import Path
from typing import get_args, get_type_hints

import gitledger
from gitledger.forge.registry import REGISTRY
from gitledger.format.policy import FORGES, Policy


def test_every_forge_that_policy_allows_has_traits_and_an_implementation():
    assert set(get_args(get_type_hints(Policy)["forge"])) == set(FORGES) == set(REGISTRY)


def names_a_forge(comparison):
    parts = list(ast.walk(comparison))
    reads_it = any(isinstance(part, ast.Attribute) and part.attr == "forge" for part in parts)
    return reads_it and any(isinstance(part, ast.Constant) and part.value in FORGES for part in parts)


def test_no_code_compares_a_policys_forge_with_a_name():
    assert names_a_forge(ast.parse("state.policy.forge in ('git', 'other')"))
    found = [
        f"{path}:{node.lineno}"
        for path in Path(gitledger.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Compare | ast.Match) and names_a_forge(node)
    ]
    assert found == []
