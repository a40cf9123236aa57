"""A ledger with 10,000 finished tasks and 100,000 events behind it."""

from functools import cache, partial

from tests.bench import long_ledger
from tests.bench.measure import POLARIS, Row, cost, ratio, side_by_side
from tests.support.world import LEDGER, World

FINISHED, OPEN = 10_000, 200


@cache
def world_with(folder, finished):
    (folder / f"finished-{finished}").mkdir()
    world = World(folder / f"finished-{finished}")
    return world, long_ledger.write(world, finished, OPEN)


def new_clone(world, name):
    return world.clone(name, url=world.remote.as_uri())


def finished(folder):
    clones = {count: new_clone(world_with(folder.parent, count)[0], "worker") for count in (0, FINISHED)}
    for clone in clones.values():
        cost([POLARIS, "status"], clone.path)
    for command in ("status --offline", "status", "assign --next"):
        run = lambda clone, command, _: cost([POLARIS, *command.split()], clone.path)  # noqa: E731
        took = side_by_side(none=partial(run, clones[0], command), many=partial(run, clones[FINISHED], command))
        work = f"`{command}`, 200 open tasks beside 10,000 finished"
        yield ratio(work, took["many"].seconds, took["none"].seconds, "that with none finished", 1.3)
        yield Row("its memory", f"{took['many'].megabytes:.0f} MB", "under 100 MB", took["many"].megabytes < 100)


def history(folder):
    world, events = world_with(folder.parent, FINISHED)
    fetch = ["git", "fetch", "--quiet", "origin", f"{LEDGER}:refs/bare/ledger"]
    bare = cost(fetch, new_clone(world, "bare").path)
    clone = new_clone(world, "newcomer")
    first = cost([POLARIS, "status"], clone.path)
    yield ratio(f"a new clone's first `status`, {events:,} events", first.seconds, bare.seconds, "the bare fetch", 3)

    listing = cost(["git", "rev-list", "--objects", "refs/polaris-seen/default/known"], clone.path)
    full = cost([POLARIS, "verify", "--full"], clone.path)
    yield ratio(f"`verify --full`, {events:,} events", full.seconds, listing.seconds, "`git rev-list --objects`", 100)
    yield Row("its memory", f"{full.megabytes:.0f} MB", "under 300 MB", full.megabytes < 300)

    small_world, few = world_with(folder.parent, FINISHED // 5)
    small = new_clone(small_world, "newcomer")
    cost([POLARIS, "status"], small.path)
    each, each_of_few = full.seconds / events, cost([POLARIS, "verify", "--full"], small.path).seconds / few
    measured = f"{each * 1000:.2f} ms, and {each_of_few * 1000:.2f} ms at {few:,} events"
    yield Row("its time for one event", measured, "linear (within 25%)", each <= 1.25 * each_of_few)
