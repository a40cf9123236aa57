"""Commands for memos."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from gitledger.cli.frame import Group, InTool, Invocation, Output, Withheld, pass_invocation, tool
from gitledger.system.terminal import indented, paragraphs, styled, table
from gitledger.system.textfile import read_text
from gitledger.text import count, shorten

if TYPE_CHECKING:
    from gitledger.memory import Memo

_about = click.option("--task", metavar="TASK", help="Only the memos about this task.")
# A memo's file is changed under no ticket, and without this the report would say that nothing happened.
_WRITTEN = {"effect_dispatched": True}


def _joined(context: click.Context, _: click.Parameter, words: tuple[str, ...]) -> str:
    if words == ("-",) and not context.resilient_parsing:
        return read_text("-")
    return " ".join(words)


@click.group(cls=Group)
def memo() -> None:
    """Keep notes in memory/, and promote those that matter."""


@tool(
    "changes",
    "Note something that others should know in today's file under memory/. It enters no context until promoted.",
    text=InTool(kind=str),
    task=InTool(help="The task that it is about."),
)
@memo.command()
@click.argument("text", nargs=-1, required=True, callback=_joined)
@click.option("--task", envvar="POLARIS_TASK", metavar="TASK", help="The task that it is about [POLARIS_TASK].")
@pass_invocation
def add(call: Invocation, text: str, task: str | None) -> Output:
    """Note something in today's file. A TEXT of - is standard input."""
    added = call.polaris.memo_add(text, task=task)
    return Output({**_WRITTEN, "memo": added}, [f"noted {added.id} in {added.path}"])


@tool("reads", archived=InTool("all"))
@memo.command("list")
@_about
@click.option("--all", "archived", is_flag=True, help="The archived ones too.")
@pass_invocation
def list_command(call: Invocation, task: str | None, archived: bool) -> Output:
    """List the memos, oldest first."""
    memos = call.polaris.memo_list(task=task, archived=archived)
    rows = [
        [each.id, each.date, each.by, each.task, _standing(each), shorten(" ".join(each.text.split()))]
        for each in memos
    ]
    return Output(
        {"memos": memos}, table(rows, ["MEMO", "DATE", "BY", "TASK", "STATE", "TEXT"]) if rows else ["no memos"]
    )


@memo.command()
@_about
@pass_invocation
def review(call: Invocation, task: str | None) -> Output:
    """Show in full the memos that are neither promoted nor archived."""
    memos = call.polaris.memo_review(task=task)
    return Output({"memos": memos}, _in_full(memos))


@tool(
    "changes",
    "Send a memo to the issue of `task`; by default, of the task that it is about.",
    name=InTool("memo"),
    to=Withheld(),
)
@memo.command()
@click.argument("name", metavar="MEMO")
@click.option("--to", default="issue", metavar="WHERE", help="issue (the default), docs, or a file under docs/.")
@click.option("--task", metavar="TASK", help="Whose issue. By default, the task that the memo is about.")
@pass_invocation
def promote(call: Invocation, name: str, to: str, task: str | None) -> Output:
    """Send a memo to its task's issue, or commit it to docs/."""
    done = call.polaris.memo_promote(name, to=to, task=task)
    if done.path is None:
        return Output({"memo": done.memo}, [f"memo {done.memo.id} is on the issue of {done.task}"])
    payload = {"memo": done.memo, "path": done.path, "commit": done.commit}
    if done.commit is None:
        return Output(payload, [f"memo {done.memo.id} was in {done.path} already"])
    return Output(
        {**_WRITTEN, **payload},
        [f"committed memo {done.memo.id} to {done.path} as {done.commit[:12]}", "next: git push"],
    )


@tool("changes", names=InTool("memos"))
@memo.command()
@click.argument("names", metavar="MEMO...", nargs=-1, required=True)
@pass_invocation
def archive(call: Invocation, names: tuple[str, ...]) -> Output:
    """Drop memos from view. Their text stays in the file."""
    memos = call.polaris.memo_archive(names)
    return Output({**_WRITTEN, "memos": memos}, [f"archived {count(len(memos), 'memo')}"])


def _standing(each: "Memo") -> str:
    if each.state == "promoted" and each.promoted_to:
        return f"promoted to {each.promoted_to}"
    return each.state


def _in_full(memos: list["Memo"]) -> Iterator[str]:
    for each in memos:
        yield styled("  ".join(filter(None, [each.id, each.date, each.time, each.by, each.task])), "bold")
        yield from [*indented(f"| {line}" for line in paragraphs(each.text)), ""]
    yield f"{count(len(memos), 'memo')} undecided"
    if memos:
        yield "next: git polaris memo promote MEMO [--to docs], or git polaris memo archive MEMO"
