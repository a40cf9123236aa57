"""What a task costs in a large repository, beside the last release: CPU time, and bytes written to the disk."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.bench import network
from tests.bench.fleet import THIS
from tests.bench.measure import Row, ratio
from tests.support.installs import install_last_release
from tests.support.world import World, git

TASKS, OLD_REFS, IN_A_FOLDER = 6, 5000, 100
AGENT = ["sh", "-c", 'sed -i "s/x + /x - /" "src/part0/$(echo $POLARIS_TASK | tr - _).py"']


class Spent(NamedTuple):
    """For each task."""

    cpu_seconds: float
    megabytes: float


def _data(text):
    return f"data {len(text)}\n{text}\n"


def _commit(ref, message):
    return f"commit {ref}\ncommitter Bench <bench@example.com> 1700000000 +0000\n{_data(message)}"


def _project(folder, files, old_refs):
    """Python modules, of which each imports the first in its folder. Each old branch and tag has its own commit."""
    stream = [_commit("refs/heads/main", "Start"), "M 644 inline .polaris.toml\n", _data('[run]\ncheck = ["true"]\n')]
    for number in range(files):
        part, place = divmod(number, IN_A_FOLDER)
        source = f"from part{part} import task_000\n\n\ndef step_{number}(x):\n    return x + {number}\n"
        stream += [f"M 644 inline src/part{part}/task_{place:03}.py\n", _data(source)]
    for number in range(old_refs):
        ref = f"refs/heads/old-{number}" if number % 2 else f"refs/tags/v{number}"
        stream += [_commit(ref, f"Old {number}"), "from refs/heads/main\n"]
    folder.mkdir()
    git(folder, "init", "--quiet", "--bare", "remote.git")
    world = World.existing(folder)
    world.git("fast-import", "--quiet", input="".join(stream))
    world.git("pack-refs", "--all")
    return world


def _work_off(clone, program, numbers):
    task = {"title": "Subtract", "description": "What to do.", "risk": "LOW"}
    lines = [json.dumps({**task, "files": [f"src/part0/task_{number:03}.py"]}) for number in numbers]
    clone.path.with_name("tasks.jsonl").write_text("\n".join(lines))
    clone.run("register", "--from", "../tasks.jsonl", program=program)
    # A page that is dirty already is not counted again.
    os.sync()
    command = [*program, "work", "--until-empty", "--merge", "--", *AGENT]
    with subprocess.Popen(command, cwd=clone.path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as worker:
        output = worker.stdout.read()
        _, status, used = os.wait4(worker.pid, 0)
    assert status == 0, output
    return Spent((used.ru_utime + used.ru_stime) / len(numbers), used.ru_oublock * 512 / 1e6 / len(numbers))


def spend(folder, program, files, old_refs=0):
    """The first two tasks fill the caches, and are not counted. Nor is the remote's own CPU time."""
    world = _project(folder, files, old_refs)
    with network.remote(world) as (url, _):
        clone = world.clone("worker", url=url)
        clone.run("init", "--unattended", program=program)
        _work_off(clone, program, range(1, 3))
        spent = _work_off(clone, program, range(3, 3 + TASKS))
    assert world.git("grep", "-l", "x - ", "main", "--", "src/part0").count("task_") == 2 + TASKS
    return spent


def _at_once(*scenes):
    """So that a busy moment slows both alike."""
    with ThreadPoolExecutor(len(scenes)) as threads:
        return list(threads.map(lambda scene: spend(*scene), scenes))


def tasks(folder, files=5000):
    now, last = _at_once((folder / "now", THIS, files), (folder / "last", install_last_release(folder), files))
    yield ratio(f"CPU for a task among {files:,} files", now.cpu_seconds, last.cpu_seconds, "the last release's", 0.5)
    measured = f"{now.megabytes:.1f} MB against {last.megabytes:.1f} MB"
    yield Row("the bytes that it writes", measured, "at most a fifth", now.megabytes <= last.megabytes / 5)


def old_refs(folder):
    many, none = _at_once((folder / "many", THIS, 5000, OLD_REFS), (folder / "none", THIS, 5000))
    work = f"CPU for a task with {OLD_REFS:,} old branches and tags"
    yield ratio(work, many.cpu_seconds, none.cpu_seconds, "that with none", 1.2)
    measured = f"{many.megabytes:.1f} MB against {none.megabytes:.1f} MB"
    yield Row("the bytes that it writes", measured, "at most 1.2 times", many.megabytes <= 1.2 * none.megabytes)
