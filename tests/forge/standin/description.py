"""Holding the stand-in's traffic to GitHub's published REST description and GraphQL schema."""

import json
import re
from functools import cache, cached_property

from tests.forge.standin.hub import ROOT
from tests.support.tools import NODE_MODULES

REST, GRAPHQL = "@octokit/openapi", "@octokit/graphql-schema"
# GitHub's general documentation gives these for every endpoint, and its description lists them for only some.
_ANYWHERE = (301, 304, 307, 401, 403, 404, 410)


@cache
def installed():
    """The description, or `None`; test_description.py then reports that validation was left out."""
    return Description() if (NODE_MODULES / REST).is_dir() and (NODE_MODULES / GRAPHQL).is_dir() else None


class Description:
    def __init__(self):
        self.rest = json.loads((NODE_MODULES / REST / "generated/api.github.com.json").read_bytes())
        self._checked = set()

    def check(self, request):
        """Raises `AssertionError` unless both the request and the stand-in's answer are as published."""
        if request.answer is None:
            return
        outline = repr(
            (re.sub(r"\d+", "0", request.line), _outline([request.query, request.body, *request.answer[:2]]))
        )
        if (outline, request.answer.status) not in self._checked:
            (self._check_graphql if request.path.endswith("/graphql") else self._check_rest)(request)
            self._checked.add((outline, request.answer.status))

    def _check_rest(self, request):
        operation, status = self._operation(request), request.answer.status
        parameters = {each["name"]: each for each in map(self._resolved, operation["parameters"])}
        # A cursor is not described: a client only copies it from the `Link` header.
        for name, value in (each for each in request.query.items() if each[0] != "after"):
            assert parameters.get(name, {}).get("in") == "query", f"{request.line} takes no {name}"
            schema = parameters[name]["schema"]
            self._validate(int(value) if schema.get("type") == "integer" else value, schema)
        if request.body is not None:
            schema = _json_schema_of(operation["requestBody"])
            known = {name for option in schema.get("oneOf", [schema]) for name in option.get("properties", ())}
            assert request.body.keys() <= known, f"{request.line} takes no {request.body.keys() - known}"
            self._validate(request.body, schema)
        response = operation["responses"].get(str(status))
        assert response or status in _ANYWHERE, f"{request.line} never answers {status}"
        if response and "content" in self._resolved(response):
            self._validate(request.answer.body, _json_schema_of(self._resolved(response)))

    def _operation(self, request):
        # Where a redirect leads: the same endpoints, by the repository's id.
        path = re.sub(r"^/repositories/\d+", "/repos/o/r", request.path.removeprefix(ROOT))
        fitting = [template for template, pattern in self._templates if pattern.fullmatch(path)]
        operations = self.rest["paths"][min(fitting, key=lambda template: template.count("{"))] if fitting else {}
        assert request.verb.lower() in operations, f"GitHub has no {request.line}"
        return operations[request.verb.lower()]

    @cached_property
    def _templates(self):
        ours = [template for template in self.rest["paths"] if template.startswith("/repos/")]
        return [(each, re.compile(re.sub(r"\{.+?\}", "[^/]+", each.replace("{basehead}", ".+")))) for each in ours]

    def _resolved(self, node):
        while "$ref" in node:
            _, _, section, name = node["$ref"].split("/")
            node = self.rest["components"][section][name]
        return node

    def _validate(self, value, schema):
        from jsonschema import Draft4Validator

        error = next(Draft4Validator(self._plain(schema)).iter_errors(value), None)
        assert error is None, f"{error.json_path}: {error.message[:300]}"

    def _plain(self, node):
        """OpenAPI's dialect as JSON Schema."""
        if isinstance(node, list):
            return [self._plain(each) for each in node]
        if not isinstance(node, dict):
            return node
        node = {key: self._plain(value) for key, value in self._resolved(node).items()}
        return {"anyOf": [{"type": "null"}, node]} if node.get("nullable") is True else node

    def _check_graphql(self, request):
        """Run the query on GitHub's schema, with the stand-in's answer as the data: a right answer comes out whole."""
        from graphql import graphql_sync

        data = request.answer.body["data"]
        result = graphql_sync(
            self._schema, request.body["query"], data, variable_values=request.body["variables"],
            field_resolver=lambda parent, info, **_: parent.get(info.path.key),
        )  # fmt: skip
        assert not result.errors, result.errors
        assert result.data == data

    @cached_property
    def _schema(self):
        from graphql import build_client_schema

        described = json.loads((NODE_MODULES / GRAPHQL / "schema.json").read_bytes())
        return build_client_schema(described.get("data", described), assume_valid=True)


def _json_schema_of(node):
    return node["content"]["application/json"]["schema"]


def _outline(value):
    """What a validator could object to, so that exchanges that differ only in names and numbers are checked once."""
    if isinstance(value, dict):
        return {key: each if key in _ENUMERATED else _outline(each) for key, each in value.items()}
    if isinstance(value, list):
        return sorted({repr(_outline(each)) for each in value})
    return type(value).__name__


_ENUMERATED = {"state", "state_reason", "status", "merge_method", "event", "author_association", "query", "__typename"}
