"""Splitting a real patch into files."""

import sys

from gitledger.board.work import files_in

ODD = "認証 b/x.py" if sys.platform == "win32" else '認証 "b/x\t.py'


def test_each_file_has_its_own_name_and_lines_whatever_they_hold(mac):
    mac.git("mv", "docs/guide.md", "docs/thé guide.md")
    forged = "diff --git a/z b/z\n@@ -1 +1 @@\n++ b/z\n\tif x\u202e:\r\n"
    mac.commit({ODD: forged, "a b/empty": "", "big.txt": "line\n" * 999, "logo.png": b"\0\xff"})
    for quoting in ("true", "false"):
        patch = mac.git("-c", f"core.quotepath={quoting}", "diff-tree", "-p", "-M", "--text", "HEAD^", "HEAD")
        files = {file["path"]: file for file in files_in(patch + "\n", 2000)}
        odd = files.pop(ODD.replace("\t", "\\t"))
        assert list(files) == ["a b/empty", "big.txt", "docs/thé guide.md", "logo.png"]
        assert (odd["added"], odd["removed"], odd["text"].split("\n")[-1]) == (4, 0, "+\tif x\\u202e:")
        assert "rename from docs/guide.md" in files["docs/thé guide.md"]["facts"]
        assert [name for name, file in files.items() if file["text"] is None] == ["big.txt"]
        assert [name for name, file in files.items() if file["is_binary"]] == ["logo.png"]
