"""Reads the tables of `gitledger/format/unicode_data.py` out of interpreters, which have them from the Unicode
Character Database: `python tests/format/unicode_tables.py python3.11 python3.12 python3.13 python3.14`, oldest first.
"""

import itertools
import json
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

TARGET = Path(__file__).parents[2] / "gitledger/format/unicode_data.py"
MODULE = '''# Written by tests/format/unicode_tables.py. Replay depends on it.
"""What each version of Unicode added."""

ADDITIONS = r"""
{}
"""
'''


def of_this_interpreter():
    chars = [char for char in map(chr, range(0x110000)) if unicodedata.category(char) != "Cn"]
    compounds = [char for char in chars if unicodedata.decomposition(char)[:1] not in ("", "<")]
    compounds = [char for char in compounds if not "\uac00" <= char <= "\ud7a3"]  # Hangul needs no table.
    return {
        "version": unicodedata.unidata_version,
        "assigned": list(map(ord, chars)),
        "words": list(map(ord, re.findall(r"\w", "".join(chars)))),
        "classes": {char: unicodedata.combining(char) for char in chars if unicodedata.combining(char)},
        "folds": {char: char.casefold() for char in chars if char.casefold() != char},
        "decompositions": {char: unicodedata.normalize("NFD", char) for char in compounds},
        "compositions": {pair_of(char): char for char in compounds if unicodedata.is_normalized("NFC", char)},
    }


def pair_of(char):
    return "".join(chr(int(code, 16)) for code in unicodedata.decomposition(char).split())


def additions(old, new):
    added = {}
    for name in ("assigned", "words"):
        before, after = set(old.get(name, ())), set(new[name])
        assert before <= after
        fresh = after - before
        added[name] = sorted(fresh ^ {code + 1 for code in fresh})
    for name in ("classes", "folds", "decompositions", "compositions"):
        assert old.get(name, {}).items() <= new[name].items()
        added[name] = {key: value for key, value in new[name].items() if key not in old.get(name, {})}
    return added


if __name__ == "__main__":
    if sys.argv[1:]:
        found = [json.loads(subprocess.check_output([python, __file__])) for python in sys.argv[1:]]
        tables = {new["version"]: additions(old, new) for old, new in itertools.pairwise([{}, *found])}
        text = json.dumps(tables, separators=(",", ":")).replace("],", "],\n").replace("},", "},\n")
        TARGET.write_text(MODULE.format(text))
    else:
        print(json.dumps(of_this_interpreter()))
