"""No file ends up in two encodings."""

import pytest

from gitledger.errors import InputError
from gitledger.memory import Notebook, promote_to_docs

DOCUMENT = "docs/notes.md"


def commit(clone, content):
    clone.write({DOCUMENT: content})
    clone.git("add", DOCUMENT)
    clone.git("commit", "-m", "Add notes")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-be"])
def test_a_promoted_memo_takes_the_documents_encoding(mac, encoding):
    commit(mac, "\ufeff# Café\r\n".encode(encoding))
    memo = Notebook(mac.api()).add("Naïve 日本")
    promote_to_docs(mac.api(), memo.id)
    expected = f"\ufeff# Café\r\n\r\n<!-- from memo {memo.id} -->\r\nNaïve 日本\r\n"
    assert (mac.path / DOCUMENT).read_bytes() == expected.encode(encoding)


def test_a_document_in_an_unknown_encoding_takes_only_ascii(mac):
    before = "# Notes\nCafé\n".encode("cp1252")
    commit(mac, before)
    notebook = Notebook(mac.api())
    with pytest.raises(InputError, match="line 2: the text is not UTF-8"):
        promote_to_docs(mac.api(), notebook.add("Naïve").id)
    assert ((mac.path / DOCUMENT).read_bytes(), len(notebook.undecided())) == (before, 1)
    promote_to_docs(mac.api(), notebook.add("Plain").id)
    assert (mac.path / DOCUMENT).read_text("cp1252").endswith("Plain\n")


def test_a_day_in_an_unknown_encoding_is_neither_mixed_nor_published_garbled(mac):
    notebook = Notebook(mac.api())
    plain = notebook.add("Plain")
    plain.path.write_bytes(plain.path.read_bytes() + "- Café\n".encode("cp1252"))
    with pytest.raises(InputError, match="not UTF-8"):
        notebook.add("Naïve")
    with pytest.raises(InputError, match="not UTF-8"):
        promote_to_docs(mac.api(), notebook.memos()[1].id)
    assert promote_to_docs(mac.api(), plain.id, path="docs/été.md").memo.promoted_to == "docs/été.md"
    assert "é".encode() not in plain.path.read_bytes()
