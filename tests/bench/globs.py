"""Two tasks with many globs each, of every ordinary shape."""

import resource

from gitledger.api.drafts import Draft
from tests.bench.measure import POLARIS, cost, ratio
from tests.support.world import World

SHAPES = ["src/**/{}.py", "src/**/{}_*.ts", "src/**/*.{}", "{}*/lib/*.go", "vendor/{0}/**/{0}/**"]


def cpu_seconds(clone, *words):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost([POLARIS, *words], clone.path)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def costs(folder, count):
    folder.mkdir()
    world = World(folder)
    writer, reader = world.clone("writer"), world.clone("reader")
    writer.api().init()
    for letter in "ab":
        files = [SHAPES[number % len(SHAPES)].format(f"{letter}{number}{letter}") for number in range(count)]
        writer.api().register_many([Draft(title="t", description="d", files=files, risk="LOW")])
    cpu_seconds(writer, "assign", "task-001")
    cpu_seconds(reader, "status")
    return cpu_seconds(writer, "assign", "task-002"), cpu_seconds(reader, "status")


def claims(folder):
    few = costs(folder / "few", 5)
    for count, most in ((500, 3), (5000, 25)):
        many = costs(folder / str(count), count)
        works = (f"`assign`, {count:,} globs on each of two tasks", "another clone's next `status`")
        for work, seconds, reference in zip(works, many, few, strict=True):
            yield ratio(work, seconds, reference, "the CPU time with 5", most)
