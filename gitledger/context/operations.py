"""What the command line, the runner and the MCP server call."""

from collections.abc import Sequence

from gitledger.api import issues, planning
from gitledger.api.client import LedgerClient
from gitledger.api.spelling import PathResolver
from gitledger.api.views import TaskView
from gitledger.context.briefing import next_step
from gitledger.context.composition import Context, compose, spelled
from gitledger.context.references import file_reference, section_reference, url_reference
from gitledger.errors import InputError
from gitledger.format.models import Attachment
from gitledger.format.paths import fold
from gitledger.git.commit_files import CommitFiles
from gitledger.impact.analysis import listed
from gitledger.text import argument, count

DEFAULT_LINES = 200


def attach(
    polaris: LedgerClient,
    task: str,
    *,
    files: Sequence[str] = (),
    sections: Sequence[str] = (),
    urls: Sequence[str] = (),
    attachments: Sequence[Attachment] | None = None,
) -> TaskView:
    """Attach `PATH[:FROM-TO|::SYMBOL]`, `FILE#HEADING` and URLs, all or none, as they are on the base branch."""
    if attachments is None and not (files or sections or urls):
        raise InputError("nothing_to_attach", "nothing was given to attach", "give --file, --section or --url")
    references = [*(attachments or ()), *map(url_reference, urls)]
    if files or sections:
        resolver, snapshot = PathResolver(polaris.repository), CommitFiles(polaris.repository, polaris.base_commit())
        references += [section_reference(typed, resolver, snapshot) for typed in sections]
        references += [file_reference(typed, resolver, snapshot) for typed in files]
    return planning.add_attachments(polaris.session, task, references)


def detach(polaris: LedgerClient, task: str, source: str) -> TaskView:
    """Remove every reference to a path or a URL."""
    found = polaris.status(task)
    sources = [each.source for each in found.attachments]
    meant = [each.source for each in found.attachments if source in (each.source, spelled(each))]
    if not meant and "://" not in source:
        path = fold(PathResolver(polaris.repository).lock(source))
        meant = [each for each in sources if fold(each) == path]
    if not meant:
        has = f"it has {listed(sources)}" if sources else "it has no attachments"
        raise InputError(
            "not_attached", f"that is not attached to {found.id}: {has}", f"git polaris context {found.id}"
        )
    if sources.count(meant[0]) > len(meant):
        message = f"{meant[0]} has {count(sources.count(meant[0]), 'reference')}, which are detached together"
        raise InputError("ambiguous_attachment", message, f"git polaris detach {found.id} {argument(meant[0])}")
    return planning.remove_attachments(polaris.session, found.id, meant[0])


def build_context(
    polaris: LedgerClient, task: str, *, lines: int = DEFAULT_LINES, at: str | None = None, fetch: bool = True
) -> Context:
    """The context in at most `lines` lines, with files as they are at the revision `at`, or else on the base branch."""
    if lines < 1:
        raise InputError("bad_budget", "a context needs at least one line", f"the default is {DEFAULT_LINES}")
    state = polaris.snapshot(fetch=fetch).state
    name = polaris.session.find(state, task).id
    commit = polaris.base_commit() if at is None else polaris.repository.commit_of(at)
    if commit is None:
        raise InputError("no_such_commit", f"this clone has no commit {at!r}", "check the name, or git fetch")
    return compose(
        issues.as_edited(polaris.session, state.policy, state.task(name)),
        state.policy,
        CommitFiles(polaris.repository, commit),
        lines,
        next_step(state.task(name), state),
    )
