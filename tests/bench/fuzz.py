"""Seeded bad input for each reader of other people's text. Each must give a value or a clear error."""

import json
import math
import multiprocessing
import random
import re
import resource
import signal
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from gitledger.errors import PolarisError
from tests.bench.fuzz_readers import READERS
from tests.bench.measure import Row

SECONDS_A_READER = 18
MOST_SECONDS = 10
"""Of CPU, for one input."""
MOST_MEGABYTES = 1000
STRETCHED = 20_000
"""The characters of a stretched input. If a reader takes quadratic time, this is long enough to show it."""
SLOWEST_TRIED_AGAIN = 2
_NOTICEABLE = 0.005

SCRAPS = [
    *"\0\t\n\r \"'`\\/.,:;=#*?!@$%&|~<>()[]{}_-+01é\u0301\u202e\u2028\ufeff\udc80İß²٣😀",
    *("", "..", "**", "\x1b[31m", "\\\n", "```", "---", "<!--", "$(", "\\ud800", "\\u0000", "-1", "1e999", "9" * 5000),
]
VALUES = [
    *(None, True, -1, 0, 0.5, 2**63, 10**400, 1e308, float("nan"), float("-inf")),
    *("", " ", "-", "\0", "\ud800", "9" * 5000, "999999999999d", "0001-01-01", "../..", [], [[]], [None], [""], {}),
]


def changed(text, samples, rng):
    """One to three slips: of a JSON value, or of a piece of the text."""
    for _ in range(rng.choice((1, 1, 2, 3))):
        pieces = _pieces(text)
        start = rng.randrange(len(pieces))
        other = rng.choice(samples).text
        match rng.randrange(8):
            case 0:
                pieces.insert(start, rng.choice(SCRAPS))
            case 1:
                pieces[start : start + rng.randint(1, 4)] = rng.choice(SCRAPS)
            case 2:
                pieces.insert(start, other[rng.randrange(len(other)) :][: rng.randint(1, 60)])
            case 3:
                del pieces[start : start + rng.choice((1, 10, len(pieces)))]
            case _:
                pieces = _with_another_value(text, rng)
        text = "".join(pieces)
    return text


def _pieces(text):
    return re.findall(r"\w+|.", text, re.DOTALL) or [""]


def _with_another_value(text, rng):
    """In JSON or TOML, the result often parses, so that it reaches the code behind the parser."""
    values = list(re.finditer(r'(?<=[:=,] )(?:"[^"\n]*"(?!:)|\[[^][]*\]|\{[^{}]*\}|\w+)', text))
    if not values:
        return text
    found = rng.choice(values)
    old = found[0].strip('"[]')
    cut = rng.randint(0, len(old))
    slipped = old[:cut] + rng.choice(SCRAPS) + old[cut + rng.randrange(2) :]
    value = rng.choice((rng.choice(VALUES), [slipped] if found[0].startswith("[") else slipped))
    return text[: found.start()] + json.dumps(value) + text[found.end() :]


class Input(NamedTuple):
    """A text in which one part is repeated as often as a size asks."""

    name: str
    before: str
    repeated: str = ""
    after: str = ""

    def text(self, size):
        return self.before + self.repeated * (size // max(1, len(self.repeated.encode(errors="replace")))) + self.after

    def __str__(self):
        return f"{self.name}: {self.before[-200:]!a} + {self.repeated!a} * N + {self.after[:60]!a}"


def inputs(samples, seed):
    rng = random.Random(seed)
    while True:
        sample = rng.choice(samples)
        text = changed(sample.text, samples, rng)
        if rng.randrange(4):
            yield Input(sample.name, text)
            continue
        pieces = _pieces(rng.choice((text, sample.text, sample.text)))
        start = rng.randrange(len(pieces))
        end = start + rng.choice((1, 1, 2, 3, 5, 20))
        repeated = "".join(pieces[start:end]) if rng.randrange(4) else rng.choice(SCRAPS)
        after = rng.choice(("", "", "\n", rng.choice(SCRAPS))) + "".join(pieces[end:])
        yield Input(sample.name, "".join(pieces[:start]), repeated, after)


def outcome(read, given, size):
    """`value` or `error`. Anything else that the reader raises is a fault, and is raised."""
    try:
        read(given.name, given.text(size))
    except PolarisError as error:
        assert error.code != "internal_error" and error.message and error.hint, f"an unclear error: {error.message}"
        return "error"
    return "value"


# The long run.


class TooSlow(BaseException):
    """No reader catches it."""


class Survey:
    def __init__(self, read):
        self._read = read
        self.outcomes = {"value": 0, "error": 0}
        self.faults = {}
        """One input for each place in the code."""

    def seconds_for(self, given, size, most=MOST_SECONDS):
        began = time.thread_time()
        signal.setitimer(signal.ITIMER_PROF, most)
        try:
            self.outcomes[outcome(self._read, given, size)] += 1
        except (Exception, TooSlow) as fault:
            frames = [each for each in traceback.extract_tb(fault.__traceback__) if "gitledger" in each.filename]
            place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else str(fault)[:80]
            self.faults.setdefault(place, f"{fault!r:.200} at {place}, with {size:,} characters of {given}")
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        return time.thread_time() - began


def _too_slow(*_):
    raise TooSlow


def survey(name, folder, seconds, seed):
    """Many small inputs; then, at the reader's full size, the few whose time grows fastest with their length."""
    reader = READERS[name]
    signal.signal(signal.SIGPROF, _too_slow)
    with reader.opened(folder) as read:
        found, stretched = Survey(read), []
        end = time.thread_time() + seconds
        for given in inputs(reader.samples, seed):
            took = found.seconds_for(given, STRETCHED)
            if given.repeated and took > _NOTICEABLE:
                took = min(took, found.seconds_for(given, STRETCHED))
                growth = math.log(took / found.seconds_for(given, STRETCHED // 4), 4)
                stretched.append((took * (reader.size / STRETCHED) ** growth, given))
            if time.thread_time() > end:
                break
        slowest = sorted(stretched, reverse=True)[:SLOWEST_TRIED_AGAIN]
        longest = max((found.seconds_for(given, reader.size) for _, given in slowest), default=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return found.outcomes, list(found.faults.values()), longest, peak


def readers(folder, seconds=SECONDS_A_READER, seed=1):
    for name, reader in READERS.items():
        (folder / name).mkdir()
        # A process for each reader, so that the peak of memory is its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            outcomes, faults, longest, peak = pool.submit(survey, name, folder / name, seconds, seed).result()
        print(*faults, sep="\n", end="\n" if faults else "", file=sys.stderr)
        measured = (
            f"{outcomes['value']:,} values, {outcomes['error']:,} clear errors, {len(faults)} faults; "
            f"{longest:.1f} s at {reader.size / 1e6:g} MB; {peak:.0f} MB"
        )
        target = f"no fault; at most {MOST_SECONDS} s and {MOST_MEGABYTES:,} MB"
        yield Row(f"bad input: {name}", measured, target, not faults and peak <= MOST_MEGABYTES)
