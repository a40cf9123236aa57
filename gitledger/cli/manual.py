"""`completion` and `man`."""

import os
from importlib.resources import files as package
from pathlib import Path

import click

from gitledger import lazy
from gitledger.cli.frame import Command, Output
from gitledger.cli.render import verbatim
from gitledger.system import files
from gitledger.system.terminal import Line

with lazy.imports():
    from gitledger.cli.reference import man_page
    from gitledger.cli.suggestions import suggest


@click.command(cls=Command, context_settings={"allow_extra_args": True})
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.option("--suggest", "suggesting", is_flag=True, hidden=True)
@click.pass_context
def completion(context: click.Context, shell: str, suggesting: bool) -> Output:
    """Print the script that completes commands, options and task ids.

    In ~/.bashrc, or in ~/.zshrc after compinit, with the shell's name: eval "$(git polaris completion bash)".

    In fish's config.fish: git polaris completion fish | source.
    """
    if suggesting:
        found = suggest(context.find_root(), context.args)
        return Output({"suggestions": found}, [Line(f"{word}\t{about}".strip()) for word, about in found.items()])
    if context.args:
        context.fail(f"give one shell, not also {context.args[0]!r}")
    return verbatim("script", (package("gitledger.cli") / "assets" / f"completion.{shell}").read_text("utf-8"))


@click.command(cls=Command)
@click.option("--install", is_flag=True, help="Put it in ~/.local/share/man, for git polaris --help to find.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Install it under this folder of the man path instead.",
)
def man(install: bool, folder: Path | None) -> Output:
    """Print the man page's source, or install it."""
    if not install and folder is None:
        return verbatim("man", man_page())
    top = (folder or Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "man").expanduser().absolute()
    top = top.parent if top.name == "man1" else top
    path = top / "man1" / "git-polaris.1"
    files.write_atomically(path, man_page().encode())
    return Output(
        {"path": path}, [f"wrote {path}", f"next: git polaris --help; if man cannot find it, add {top} to MANPATH"]
    )
