"""mergegate's `project_memory/tasks.json`, in its snapshot and its legacy shape."""

from gitledger.importers.items import Item, Source, StateWords
from gitledger.importers.records import SourceRecord
from gitledger.importers.states import drop_approval, set_risk, set_state

_KEPT = ("priority", "branch_name", "pr_number", "merge_commit", "completion_mode", "created_at", "updated_at")
_EVIDENCE = ("pr_number", "pr_head_ref", "pr_state", "merge_commit_sha", "merged_at", "review_decision", "issue_state")


def read(document: SourceRecord, states: StateWords) -> Source:
    source = Source("mergegate", states=states)
    tasks = [(record, _item(record, source)) for record in document.parts("tasks")]
    source.items = [item for _, item in tasks]
    by_id = {item.id: item for item in source.items}
    for record, item in tasks:
        for dependant in filter(None, map(by_id.get, record.texts("dependents"))):
            dependant.depends_on.append(item.id)
        record.report_rest(item.id, source.losses)
    locks = document.get("file_locks")
    for path, lock in locks.items() if isinstance(locks, dict) else ():
        holder = SourceRecord(lock, f"{document.place}, the lock on {path}").line("task_id")
        source.losses.add(holder or path, "lock", "a lock is taken only by assign")
        if holder in by_id:
            by_id[holder].files.append(path)
    return source


def _item(record: SourceRecord, source: Source) -> Item:
    losses, lock, impact = source.losses, record.part("lock"), record.part("impact")
    item = Item(record.id(), record.place, record.line("title"), record.text("description"))
    set_state(item, record.line("current_state") or record.line("state"), source)
    record.skip("state")
    item.issue = None if record.line("issue_number") in ("", "0") else record.line("issue_number")
    item.depends_on = record.texts("dependencies")
    item.files = lock.texts("affected_files")
    item.fields = record.keep(*_KEPT, "soft_dependencies") | record.part("github_evidence").keep(*_EVIDENCE)
    if record.get("lock"):
        losses.add(item.id, "lock", "a lock is taken only by assign")
    if "soft_dependencies" in item.fields:
        losses.add(item.id, "soft_dependencies", "they block nothing, and are only noted in the task's origin")
    if record.get("context_attachments"):
        losses.add(item.id, "context_attachments", "they are copies; add references with git polaris attach")
    set_risk(item, impact.line("risk_level"), impact.count("affected_symbols"), losses)
    if impact.get("depth1"):
        losses.add(item.id, "the impact's list of dependants", "impact --auto computes it for this repository")
    approval = record.part("human_approval")
    drop_approval(item, losses, given=bool(approval.get("approved_by")), required=approval.flag("required"))
    return item
