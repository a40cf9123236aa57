"""Opening a ledger that a release has stored."""


def reader(world, bundle):
    world.git("fetch", bundle, "refs/polaris/*:refs/polaris/*")
    return world.clone("reader")
