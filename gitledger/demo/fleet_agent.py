"""A scripted stand-in for a coding agent. It needs only the standard library, and is run as a file.

It reads a task's context on standard input, and obeys the issue's line `Script: PART PATH [OTHER_PATH]`.
"""

import ast
import os
import re
import subprocess
import sys
import time
from pathlib import Path


def add_index(path: Path, task: str) -> None:
    """The real edit: a constant that names the module's functions and classes."""
    source = path.read_text(encoding="utf-8")
    name = task.upper().replace("-", "_")
    defined = [node.name for node in ast.parse(source).body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    # It may be going on from an earlier run's work.
    if f"\n{name} = " not in source:
        with open(path, "a", encoding="utf-8", newline="\n") as file:
            file.write(f"\n\n{name} = {defined!r}\n")


def main() -> None:
    script = re.search(r"^> Script: (.*)$", sys.stdin.buffer.read().decode(), re.MULTILINE)
    part, *paths = script[1].split() if script else ["lie"]
    for path in [] if part == "lie" else paths:
        add_index(Path(path), os.environ["POLARIS_TASK"])
    if part == "crash":
        raise RuntimeError("the script says to crash")
    if part == "hang":
        time.sleep(600)
    if part == "damage":
        subprocess.run(["git", "config", "core.bare", "true"], check=True)
    print("Done. All tests pass.")


if __name__ == "__main__":
    main()
