"""The stand-in's GraphQL: how pull requests stand, a merge queue, and one project, `owner/7`."""


class Graph:
    def __init__(self, hub):
        self.hub = hub
        self.queue = None
        """The numbers in the merge queue; `None` when the repository has none."""
        self.requires_resolution = False
        self.options = ["Todo", "In Progress", "Done"]
        self.items = {}
        """Each issue's node id, with its option."""

    def answer(self, request):
        variables, self.viewer = request.body["variables"], request.login
        return getattr(self, "_" + request.line.split()[1].lower())(**variables.get("input", variables))

    def drop(self, number, reason="failed_checks", login="github-merge-queue"):
        self.queue.remove(number)
        actor = {"__typename": "User" if reason == "manual" else "Bot", "login": login}
        removal = {"reason": reason, "removedAt": self.hub.moment(), "actor": actor}
        self.hub.threads[number].pull.timeline.append({"__typename": "RemovedFromMergeQueueEvent", **removal})

    def _standings(self, owner, name, base, **wanted):
        if f"{owner}/{name}".lower() not in (self.hub.repo.lower(), *self.hub.old_names):
            return _error("NOT_FOUND", {"repository": None})
        pulls, tips, found = [each for each in self.hub.threads.values() if each.pull], self.hub._tips(), {}
        for alias, key in wanted.items():
            matching = [self._glance(each, tips) for each in pulls if key in (each.number, each.pull.branch)][-1:]
            found[alias] = {"nodes": matching} if isinstance(key, str) else next(iter(matching), None)
        merged = [{"commits": self._last_commit(each.pull)} for each in pulls if each.pull.merged_at][-1:]
        tip = tips.get(base.removeprefix("refs/heads/"))
        target = tip and {"target": {"__typename": "Commit", "oid": tip, **self._rollup(tip)}}
        data = {"repository": {"base": target, "merged": {"nodes": merged}, **found}}
        answer = _error("NOT_FOUND", data) if None in found.values() else {"data": data}
        if "rollup" in self.hub.withheld:
            refusal = {"type": "FORBIDDEN", "path": ["repository", "base", "target", "statusCheckRollup"]}
            answer.setdefault("errors", []).append(refusal | {"message": "Resource not accessible"})
        return answer

    def _last_commit(self, pull):
        return {"nodes": [{"commit": {"oid": pull.head, **self._rollup(pull.head)}}]}

    def _glance(self, thread, tips):
        hub, pull = self.hub, self.hub.refresh(thread, tips)
        verdicts = [
            {
                "state": state,
                "authorCanPushToRepository": login in ("owner", "alice", "bob", *hub.private_members),
                "author": {"__typename": "User", "login": login},
            }
            for login, state in hub.verdicts(pull).items()
        ]
        said = [
            {"body": each["body"], "viewerDidAuthor": each["user"]["login"] == self.viewer}
            for each in thread.comments[-1:]
        ]
        last = [{key: each[key] for key in each.keys() - {"createdAt"}} for each in pull.timeline[-1:]]
        return {
            "state": "MERGED" if pull.merged_at else thread.state.upper(),
            "headRefOid": pull.head,
            "updatedAt": pull.updated_at((pull.head, len(pull.reviews), len(thread.comments))),
            "isDraft": pull.is_draft,
            "mergeStateStatus": hub.merge_state(pull) if thread.state == "open" else "UNKNOWN",
            "reviewDecision": hub.review_decision(pull),
            "isMergeQueueEnabled": self.queue is not None,
            "isInMergeQueue": thread.state == "open" and thread.number in (self.queue or ()),
            "commits": self._last_commit(pull),
            "comments": {"totalCount": len(thread.comments), "nodes": said},
            "reviews": {"totalCount": len(pull.reviews)},
            "latestOpinionatedReviews": {"nodes": verdicts},
            "timelineItems": {"nodes": last},
        }

    def _rollup(self, commit):
        """A cancelled or optional check turns it red, and a queued workflow does not show."""
        states = {state for _, state in self.hub.reported(commit) if "rollup" not in self.hub.withheld}
        state = (
            "FAILURE" if states - {"success", "skipped", "pending"} else "PENDING" if "pending" in states else "SUCCESS"
        )
        return {"statusCheckRollup": {"state": state} if states else None}

    def _updaterule(self, owner, name, base, ref):
        rule = {"requiredApprovingReviewCount": self.hub.protection.approvals}
        rule |= {"requiresCodeOwnerReviews": False, "requiresLinearHistory": False}
        rule["requiresConversationResolution"] = self.requires_resolution
        queue = None if self.queue is None else {"id": "MQ_1"}
        return {"data": {"repository": {"mergeQueue": queue, "ref": {"refUpdateRule": rule}}}}

    def _forcepushes(self, owner, name, number):
        forced = [each for each in self.hub.refresh(self.hub.threads[number]).timeline if "createdAt" in each]
        return {"data": {"repository": {"pullRequest": {"timelineItems": {"nodes": forced[-1:]}}}}}

    def _standing(self, id):
        thread = self.hub.threads[int(id[3:])]
        queued = thread.state == "open" and thread.number in (self.queue or ())
        node = {"__typename": "PullRequest", "merged": bool(thread.pull.merged_at), "isInMergeQueue": queued}
        return {"data": {"node": node}}

    def _enqueue(self, pullRequestId, expectedHeadOid):
        thread = self.hub.threads[int(pullRequestId[3:])]
        is_blocked = self.hub.merge_state(self.hub.refresh(thread)) in ("BLOCKED", "DIRTY")
        if is_blocked or thread.pull.head != expectedHeadOid or thread.number in self.queue:
            return _error("UNPROCESSABLE", {"enqueuePullRequest": None})
        self.queue.append(thread.number)
        return {"data": {"enqueuePullRequest": {"mergeQueueEntry": {"id": "MQE_1"}}}}

    def _dequeue(self, id):
        if int(id[3:]) not in (self.queue or ()):
            return _error("UNPROCESSABLE", {"dequeuePullRequest": None})
        self.drop(int(id[3:]), "manual", "owner")
        return {"data": {"dequeuePullRequest": {"mergeQueueEntry": {"id": "MQE_1"}}}}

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
