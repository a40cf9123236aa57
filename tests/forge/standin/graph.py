"""The stand-in's GraphQL: one project, `owner/7`, and a merge queue."""


class Graph:
    def __init__(self, hub):
        self.hub = hub
        self.queue = None
        """The numbers in the merge queue; `None` when the repository has none."""
        self.options = ["Todo", "In Progress", "Done"]
        self.items = {}
        """Each issue's node id, with its option."""

    def answer(self, request):
        variables = request.body["variables"]
        return getattr(self, "_" + request.line.split()[1].lower())(**variables.get("input", variables))

    def _standing(self, id):
        thread = self.hub.threads[int(id[3:])]
        queued = thread.state == "open" and thread.number in (self.queue or ())
        node = {"__typename": "PullRequest", "merged": bool(thread.pull.merged_at), "isInMergeQueue": queued}
        return {"data": {"node": node}}

    def _enqueue(self, pullRequestId, expectedHeadOid):
        thread = self.hub.threads[int(pullRequestId[3:])]
        if self.hub.refresh(thread).head != expectedHeadOid or thread.number in self.queue:
            return _error("UNPROCESSABLE", {"enqueuePullRequest": None})
        self.queue.append(thread.number)
        return {"data": {"enqueuePullRequest": {"mergeQueueEntry": {"id": "MQE_1"}}}}

    def _board(self, owner, number, field, after):
        if (owner, number, field) != ("owner", 7, "Status"):
            return _error("NOT_FOUND", {"repositoryOwner": {"__typename": "Organization", "projectV2": None}})
        draft = {"id": "PVTI_draft", "content": {"__typename": "DraftIssue"}, "fieldValueByName": None}
        nodes, start = [draft, *(_item(*each) for each in self.items.items())], int(after or 0)
        end = start + self.hub.page_limit
        options = [{"id": f"option {name}", "name": name} for name in self.options]
        project = {
            "id": "PVT_7",
            "field": {"__typename": "ProjectV2SingleSelectField", "id": "PVTSSF_1", "options": options},
            "items": {"pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)}, "nodes": nodes[start:end]},
        }
        return {"data": {"repositoryOwner": {"__typename": "Organization", "projectV2": project}}}

    def _add(self, projectId, contentId):
        self.items.setdefault(contentId, None)
        return {"data": {"addProjectV2ItemById": {"item": {"id": f"PVTI_{contentId}"}}}}

    def _set(self, projectId, itemId, fieldId, value):
        self.items[itemId.removeprefix("PVTI_")] = value["singleSelectOptionId"].removeprefix("option ")
        return {"data": {"updateProjectV2ItemFieldValue": {"projectV2Item": {"id": itemId}}}}


def _item(issue, option):
    value = option and {"__typename": "ProjectV2ItemFieldSingleSelectValue", "optionId": f"option {option}"}
    return {"id": f"PVTI_{issue}", "content": {"__typename": "Issue", "id": issue}, "fieldValueByName": value}


def _error(kind, data):
    return {"data": data, "errors": [{"type": kind, "message": "It cannot be done."}]}
