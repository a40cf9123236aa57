"""The speed benchmark: `python -m tests.bench [PART...]`. Each figure is a ratio of whole processes in one run."""

import argparse
import os
import platform
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.bench import (
    batches,
    board,
    contention,
    fleet,
    fuzz,
    globs,
    landing,
    large,
    latency,
    mcp_claims,
    planner,
    sandbox,
    scale,
)
from tests.bench.measure import Row
from tests.support.world import git

PARTS = {
    "reads": latency.reads,
    "assign": latency.assign,
    "hook": latency.hook,
    "commands": latency.beside_the_last_release,
    "sandbox": sandbox.start,
    "pushes": latency.pushes_per_task,
    "tasks": fleet.tasks,
    "land": landing.branches,
    "large": large.tasks,
    "larger": partial(large.tasks, files=50_000),
    "refs": large.old_refs,
    "hosted": fleet.hosted,
    "batches": batches.on_the_stand_in,
    "batches-gitea": batches.on_gitea,
    "batches-calls": batches.calls,
    "claims": contention.claims,
    "paced": contention.paced,
    "lfs": contention.lfs,
    "mcp": mcp_claims.claims,
    "crowd": contention.crowd,
    "leases": contention.leases,
    "globs": globs.claims,
    "board": board.redraw,
    "finished": scale.finished,
    "history": scale.history,
    "planner": planner.promises,
    "fuzz": fuzz.readers,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default, all")
    names = dict.fromkeys(parser.parse_args().parts or PARTS)
    if unknown := set(names) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(prefix="polaris-bench-", ignore_cleanup_errors=True) as folder:
        config = Path(folder, "gitconfig")
        config.write_text("[user]\nname = Bench\nemail = bench@example.com\n[init]\ndefaultBranch = main\n")
        os.environ.update(GIT_CONFIG_GLOBAL=str(config), GIT_CONFIG_NOSYSTEM="1")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        print(
            f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()},", git(folder, "version")
        )
        print("| work | measured | target | met |\n|---|---|---|---|")
        rows: list[Row] = []
        for name in names:
            Path(folder, name).mkdir()
            for row in PARTS[name](Path(folder, name)):
                print(row, flush=True)
                rows.append(row)
    sys.exit(any(row.met is False for row in rows))


if __name__ == "__main__":
    main()
