"""All that the last release offered is still offered: an addition passes, and a removal or a change fails."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compat import survey
from tests.support.installs import RELEASES

RELEASED = Path(__file__).with_name("released")
QUICK = ("commands", "python")
NOT_PROMISED = (
    # Only a command that made several changes lists them, and how many pushes it takes is no promise.
    "> fields > operations is gone",
    # The manual showed neither this property of a run, nor this field of its summary.
    "> awaits_review is gone",
    "> finished is gone",
)


def surveyed(python, part, world):
    command = [python, survey.__file__, part]
    done = subprocess.run(command, cwd=world.clone("mac").path, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def recorded(part):
    return json.loads((RELEASED / f"{part}.json").read_bytes())


def breaks(old, new, where=""):
    """What was `null` may have become anything."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from breaks(value, new[key], f"{where} > {key}")
            else:
                yield f"{where} > {key} is gone"
    elif where.endswith("> required") and isinstance(old, list):
        yield from (f"{where} now has {name}" for name in new if name not in old)
    elif old is not None and old != new:
        yield f"{where} was {old!r}, and is {new!r}"


@pytest.mark.parametrize(
    "part", [part if part in QUICK else pytest.param(part, marks=pytest.mark.slow) for part in survey.PARTS]
)
def test_what_was_released_is_still_there(world, part):
    found = list(breaks(recorded(part), surveyed(sys.executable, part, world)))
    found = [line for line in found if not line.endswith(NOT_PROMISED)]
    assert not found, "\n".join(found)


@pytest.mark.slow
@pytest.mark.xdist_group("release")
@pytest.mark.parametrize("part", survey.PARTS)
def test_the_record_is_what_the_release_says_of_itself(world, release, part):
    """To record more, run `survey.py PART` with the release's Python, in a clone of a new `World`."""
    found = list(breaks(surveyed(release(max(RELEASES))[0], part, world), recorded(part)))
    assert not found, "\n".join(found)


def test_the_tour_visits_every_released_command():
    visited = [f"polaris {line} " for line in recorded("replies")]
    left_out = {name for name in recorded("commands") if not any(line.startswith(f"{name} ") for line in visited)}
    assert left_out == {"polaris demo", "polaris mcp"}


@pytest.mark.parametrize(
    ("new", "count"),
    [
        ({"required": [], "a": {"b": "string", "c": "number", "d": "string"}}, 0),
        ({"required": ["a"], "a": {"b": "string"}}, 1),
        ({"required": ["a"], "a": {"b": "number", "c": None}}, 1),
        ({"required": ["a", "e"], "a": None}, 2),
    ],
    ids=["added", "removed", "changed", "required and emptied"],
)
def test_only_an_addition_passes(new, count):
    assert len(list(breaks({"required": ["a"], "a": {"b": "string", "c": None}}, new))) == count
