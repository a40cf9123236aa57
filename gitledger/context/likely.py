"""The files that a task with no paths is likely to change, found from its words."""

import math
import re
from collections import Counter

from gitledger.context.excerpts import is_memo
from gitledger.context.relevance import terms_of
from gitledger.format.models import Task
from gitledger.git.commit_files import CommitFiles
from gitledger.impact.estimates import is_source
from gitledger.impact.graph import is_vendored
from gitledger.impact.languages import language_of
from gitledger.impact.reading import MAX_BYTES
from gitledger.impact.syntax import is_test

_MOST_READ = 2000
_MOST_FOUND = 6
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_PATH = re.compile(r"[\w@./\\-]*\w")
_CODE_NAME = re.compile(r"\b\w+(?:_|[a-z][A-Z])\w+|\b\w{3,}(?=[(`])")


def likely_files(snapshot: CommitFiles, task: Task) -> list[str]:
    """The best first. A word counts for more the rarer it is, and most in a file's name."""
    text = f"{task.title}\n{task.description}"
    paths = [path for path in snapshot.files if not is_memo(path) and not is_vendored(path)]
    words, names = _words(text), set(_CODE_NAME.findall(text))
    by_name = _weighed({path: words & _words(path.rpartition("/")[2].partition(".")[0]) for path in paths})
    by_folder = _weighed({path: words & _words(path.rpartition("/")[0]) for path in paths})
    scores = {path: 3 * by_name[path] + by_folder[path] for path in paths}

    sources = [path for path in paths if language_of(path) or is_source(path)]
    sources.sort(key=lambda path: (-scores[path], is_test(path)))
    holds = {}
    for path, content in snapshot.read_many(sources[:_MOST_READ]):
        source = content[:MAX_BYTES].decode("utf-8", "replace")
        folded = source.casefold()
        holds[path] = {word for word in words if word in folded} | {f"`{name}" for name in names if name in source}
    for path, weight in _weighed(holds).items():
        # A long file holds many words by chance.
        scores[path] += weight / math.sqrt(max(1, len(holds[path]) / 4))

    for path in filter(is_test, paths):
        scores[path] /= 2
    best = max(scores.values(), default=0)
    close = sorted((path for path in paths if scores[path] > best / 2), key=lambda path: -round(scores[path], 6))
    return list(dict.fromkeys([*_named(text, paths), *close]))[:_MOST_FOUND]


def _named(text: str, paths: list[str]) -> list[str]:
    typed = {word.replace("\\", "/").removeprefix("./").casefold() for word in _PATH.findall(text)}
    endings = tuple(f"/{word}" for word in typed if "." in word or "/" in word)
    return sorted((path for path in paths if f"/{path.casefold()}".endswith(endings)), key=lambda path: path.count("/"))


def _weighed(found: dict[str, set[str]]) -> dict[str, float]:
    holding = Counter(word for words in found.values() for word in words)
    weights = {word: math.log(1 + len(found) / number) for word, number in holding.items()}
    weights |= {word: 3 * weight for word, weight in weights.items() if word.startswith("`")}
    return {path: math.fsum(weights[word] for word in words) for path, words in found.items()}


def _words(text: str) -> set[str]:
    return terms_of(_HUMP.sub(" ", text))
