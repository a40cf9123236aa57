"""The `hub` fixture checks every exchange against what GitHub publishes. These tests show that the check can fail."""

import copy

import pytest

from tests.forge.standin import description
from tests.support.tools import node_package


@pytest.fixture
def published():
    node_package(description.REST)
    node_package(description.GRAPHQL)
    return description.installed()


def test_an_exchange_that_departs_from_githubs_description_is_caught(published, github, hub):
    github.person.set_policy("project", "7")
    github.person.merge(github.in_review().id, integrate=True)
    github.register()
    github.person.sync()
    faults = [
        ("GET .*/pulls/2$", lambda it: it.answer.body.pop("merged")),
        ("GET .*/pulls/2$", lambda it: it.answer.body["head"].update(sha=1)),
        ("GET .*/pulls/2$", lambda it: setattr(it, "path", it.path + "/nothing")),
        ("GET .*/issues$", lambda it: it.query.update(limit="50")),
        ("PUT", lambda it: it.body.update(Do="merge")),
        ("PUT", lambda it: it.body.update(merge_method="fast-forward")),
        ("PUT", lambda it: setattr(it, "answer", it.answer._replace(status=202))),
        ("query Board", lambda it: it.body.update(query=it.body["query"].replace("optionId", "option"))),
        ("query Board", lambda it: it.answer.body["data"]["repositoryOwner"]["projectV2"].pop("id")),
        ("mutation Set", lambda it: it.body["variables"]["input"].pop("fieldId")),
    ]
    for pattern, spoil in faults:
        request = copy.deepcopy(hub.seen(pattern)[0])
        published.check(request)
        spoil(request)
        with pytest.raises(AssertionError):
            published.check(request)
