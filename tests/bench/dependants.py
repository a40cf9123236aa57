"""Direct dependants in any repository, against the language's own tools.

Run as `python -m tests.bench.dependants go|typescript CHECKOUT`.
It needs `go`, or `node` with `typescript` on NODE_PATH.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from gitledger.git.commit_files import CommitFiles
from gitledger.git.repository import Repository
from gitledger.impact.graph import Graph, spans
from gitledger.impact.languages.go import GO
from gitledger.impact.languages.javascript import JAVASCRIPT
from gitledger.impact.syntax import Target
from gitledger.impact.users import FamilyCallers
from gitledger.system.textfile import decoded

ORACLES = Path(__file__).parent / "oracles"
COMMANDS = {"go": ["go", "run", ORACLES / "uses.go"], "typescript": ["node", ORACLES / "uses.cjs"]}


def ask(language, checkout, kept):
    """`files`, and `uses`: each a kind, the using file and line, and the defining file, line and name."""
    if kept and kept.exists():
        return json.loads(kept.read_bytes())
    command = [*COMMANDS[language], checkout.resolve()]
    answer = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | {"CGO_ENABLED": "0"}).stdout
    if kept:
        kept.write_bytes(answer)
    return json.loads(answer)


class Comparison:
    def __init__(self, language, checkout, answer):
        repository = Repository(checkout)
        snapshot = CommitFiles(repository, "HEAD")
        self.graph = Graph(repository.home, snapshot, language)
        self.files = set(answer["files"]) & self.graph.summaries.keys()
        self.uses = [use for use in answer["uses"] if {use[1], use[3]} <= self.files]
        self.spans = {path: spans(path, decoded(content)) or [] for path, content in snapshot.read_many(self.files)}
        self.around = cache(self.around)

    def around(self, path, line):
        """The definitions that hold a line, the innermost first."""
        holding = [span for span in self.spans[path] if span.first <= line <= span.last]
        return [span.name for span in sorted(holding, key=lambda span: (span.last - span.first, -len(span.name)))]

    def of_files(self, *kinds):
        ours = {(path, user) for path in self.files for user in self.graph.dependants(path) & self.files}
        theirs = {(path, user) for kind, user, _, path, _, _ in self.uses if kind in kinds and user != path}
        return ours, theirs

    def of_symbols(self, *kinds, members):
        defined = (Target(path, span.name) for path in self.files for span in self.spans[path])
        symbols = {symbol for symbol in defined if ("." in symbol.name) in members}
        callers = FamilyCallers(self.graph)
        ours = {(symbol, user) for symbol in symbols for user in callers.of({symbol}) if user.path in self.files}
        theirs = set()
        for kind, user, user_line, path, line, name in self.uses:
            meant = [each for each in self.around(path, line) if each.rpartition(".")[2] == name.lstrip("#")]
            if kind in kinds and meant and Target(path, meant[-1]) in symbols:
                theirs.add((Target(path, meant[-1]), Target(user, next(iter(self.around(user, user_line)), ""))))
        return _counted(ours), _counted(theirs)


def _counted(pairs):
    """A symbol is not its own dependant, and a file counts only if none of its definitions does."""
    named = {(symbol, user.path) for symbol, user in pairs if user.name} | {(each, each.path) for each, _ in pairs}
    return {
        (symbol, user)
        for symbol, user in pairs
        if (user.name or (symbol, user.path) not in named)
        and not (user.path == symbol.path and f"{user.name}.".startswith(f"{symbol.name}."))
    }


def measures(language, checkout, answer):
    if language == "go":
        go = Comparison(GO, checkout, answer)
        yield "files", *go.of_files("name", "member", "dispatch")
        yield "files, if interfaces are not followed", *go.of_files("name", "member")
        yield "symbols", *go.of_symbols("name", "member", "dispatch", members={False, True})
        yield "symbols, if interfaces are not followed", *go.of_symbols("name", "member", members={False, True})
    else:
        script = Comparison(JAVASCRIPT, checkout, answer)
        yield "files", *script.of_files("import", "re-export", "name")
        yield "files, if re-exports on the way do not count", *script.of_files("import", "name")
        yield "top-level symbols", *script.of_symbols("name", members={False})
        yield "methods", *script.of_symbols("name", "member", members={True})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=COMMANDS)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--keep", type=Path, help="a file that keeps the tool's answer for the next run")
    parser.add_argument("--show", type=int, default=0, help="list the differences for this many files or symbols")
    options = parser.parse_args()
    answer = ask(options.language, options.checkout, options.keep)
    print("| direct dependants of | the tool's | ours | precision | recall |\n|---|---|---|---|---|")
    for label, ours, theirs in measures(options.language, options.checkout, answer):
        both = len(ours & theirs)
        precision, recall = both / max(len(ours), 1), both / max(len(theirs), 1)
        print(f"| {label} | {len(theirs):,} | {len(ours):,} | {precision:.1%} | {recall:.1%} |", flush=True)
        for side, extra in (("only ours", ours - theirs), ("only the tool's", theirs - ours)):
            examples = dict(extra)
            for start, times in Counter(start for start, _ in extra).most_common(options.show):
                print(f"  {side}: {start}, {times} such as {examples[start]}", file=sys.stderr)


if __name__ == "__main__":
    main()
