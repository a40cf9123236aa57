"""Turning what was typed after `attach` into references that are pinned to a commit."""

import re
from dataclasses import replace
from urllib.parse import unquote

from gitledger.api.spelling import PathResolver
from gitledger.context.excerpts import lines_of, select
from gitledger.errors import InputError
from gitledger.format.models import Attachment
from gitledger.format.paths import fold
from gitledger.git.commit_files import CommitFiles
from gitledger.impact.analysis import listed
from gitledger.text import printable, redact

_RANGE = re.compile(r"(.+?)(?::|#(?=L))L?(\d{1,9})(?:\s*(?:[-–,:]|\.\.)\s*L?(\d{1,9}))?", re.IGNORECASE)
_SECTION = re.compile(r"(.*?\.\w+)#(.*)|([^#]+)#(.*)", re.DOTALL)
_URL = re.compile(r"https?://[^\s/?#]+\S*", re.IGNORECASE)
_MAX_URL = 390


def file_reference(typed: str, resolver: PathResolver, snapshot: CommitFiles) -> Attachment:
    """`PATH`, `PATH:FROM-TO` or `PATH::SYMBOL`."""
    typed = typed.strip()
    path, has_symbol, symbol = typed.partition("::")
    if typed in snapshot.files:
        reference = Attachment("file", typed)
    elif has_symbol:
        reference = Attachment("symbol", path, symbol)
    elif lines := _RANGE.fullmatch(typed):
        reference = Attachment("lines", lines[1], f"{int(lines[2])}-{int(lines[3] or lines[2])}")
    else:
        reference = Attachment("file", typed)
    try:
        return _pinned(reference, resolver, snapshot)
    except InputError as error:
        if error.code == "no_such_file" and reference.kind == "file" and re.search(r"\.\w+[:#]", typed):
            error.hint = "write PATH:FROM-TO or PATH::SYMBOL, or for a heading --section FILE#HEADING"
        raise


def section_reference(typed: str, resolver: PathResolver, snapshot: CommitFiles) -> Attachment:
    parts = _SECTION.fullmatch(typed.strip())
    if not parts:
        raise InputError("no_such_section", f"{typed!r} names no heading", "write --section 'FILE#HEADING'")
    return _pinned(Attachment("section", parts[1] or parts[3], unquote(parts[2] or parts[4] or "")), resolver, snapshot)


def url_reference(typed: str) -> Attachment:
    url = typed.strip()
    # The messages do not repeat the URL: it may hold a secret.
    if redact(url) != url:
        message = "the URL holds a password or a token, and the ledger would keep it for ever"
        raise InputError("bad_url", message, "attach it without the credential")
    if not _URL.fullmatch(url) or printable(url) != url or len(url) > _MAX_URL:
        message = f"a URL must start with http:// or https://, hold no spaces, and have at most {_MAX_URL} characters"
        raise InputError("bad_url", message, "for a file of this repository, use --file")
    return Attachment("url", url)


def _pinned(reference: Attachment, resolver: PathResolver, snapshot: CommitFiles) -> Attachment:
    reference = replace(reference, source=_as_committed(resolver.lock(reference.source), snapshot))
    excerpt = select(reference, lines_of(snapshot, reference.source))
    return replace(reference, selector=excerpt.selector, commit=snapshot.commit, digest=excerpt.digest)


def _as_committed(path: str, snapshot: CommitFiles) -> str:
    alike = [path] if path in snapshot.files else [file for file in snapshot.files if fold(file) == fold(path)]
    if len(alike) > 1:
        raise InputError("ambiguous_path", f"{path} could be {listed(alike, ' or ')}", "write it as git spells it")
    return alike[0] if alike else path
