"""What to show when nothing was attached: the task's own files, and the section of a doc that speaks of them."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial

from gitledger.context.excerpts import Excerpt, is_memo, sections_of
from gitledger.format.models import Task
from gitledger.git.commit_files import CommitFiles
from gitledger.impact.analysis import covered
from gitledger.impact.graph import MAX_BYTES, is_vendored, spans
from gitledger.impact.languages import language_of
from gitledger.impact.syntax import is_test
from gitledger.impact.unseen import is_source
from gitledger.system.textfile import decoded

_DOC = re.compile(r"(?:^|/)(?:SKILL|AGENTS|CLAUDE|CONTRIBUTING|README)\.(?:md|rst)$|(?:^|/)docs?/.*\.(?:mdx?|rst)$")
_MAX_DOCS = 300
_COMMON = {
    "the", "and", "for", "with", "from", "into", "that", "this", "when", "add", "fix", "use", "make", "new", "not",
    "src", "lib", "index", "main", "mod", "init", "test", "tests", "readme", "update", "change",
}  # fmt: skip


def files_to_change(snapshot: CommitFiles, task: Task) -> list[str]:
    """Those that the issue or a lock names come first."""
    said = terms_of(f"{task.title} {task.description}")
    by_lock = covered(snapshot, task.files)
    paths = dict.fromkeys(path for found in by_lock.values() for path in found if not is_memo(path))
    return sorted(paths, key=lambda path: (path not in by_lock, path not in task.description, not _stem(path) & said))


def most_wanted(path: str, lines: list[str], task: Task) -> list[int]:
    """The indexes of a file's lines: definitions that the task names, then each one's opening line, then the rest."""
    targets = task.impact.targets if task.impact else ()
    said = set(re.findall(r"[\w$]+", " ".join([task.title, task.description, *targets])))
    found = spans(path, "\n".join(lines)) or []
    named = sorted((s for s in found if s.name.rpartition(".")[2] in said), key=lambda span: span.last - span.first)
    openings = [
        next((at for at in range(first - 1, last) if _opens(name, lines[at])), first - 1)
        for name, first, last in sorted(found, key=lambda span: span.name.count("."))
    ]
    # A long class would crowd out the outline of the rest.
    brief = [at for span in named for at in range(span.first - 1, min(span.last, span.first + 79))]
    return list(dict.fromkeys([*brief, *openings, *range(len(lines))]))


def relevant_section(snapshot: CommitFiles, task: Task, files: Sequence[str]) -> tuple[str, Excerpt] | None:
    """The section that names the task's paths, or else whose heading and text share the rarest words with the task."""
    terms = terms_of(task.title).union(*map(_stem, files[:20]))
    paths = {path for path in (*task.files, *files[:20]) if "/" in path.rstrip("/") or "." in path}
    candidates = []
    for path, name, lines in _sections(snapshot, set(files)):
        text = "\n".join(lines.values())
        named = sum(each in text for each in paths)
        candidates.append(
            (path, Excerpt(name, lines), named, terms & terms_of(name), terms & terms_of(text), terms & _stem(path))
        )
    holding = Counter(term for *_, in_text, _ in candidates for term in in_text)
    best, best_score = None, 0.0
    for path, excerpt, named, in_heading, in_text, in_name in candidates:
        titled = in_heading | in_name
        weights = [math.log(1 + len(candidates) / holding[term]) * (1 + 2 * (term in titled)) for term in in_text]
        score = round((10 * min(named, 3) + math.fsum(weights)) * (1.5 if path.endswith("SKILL.md") else 1), 3)
        if (named or titled & in_text or len(in_text) > 2) and score > best_score:
            best, best_score = (path, excerpt), score
    return best


def _sections(snapshot: CommitFiles, shown: set[str]) -> Iterator[tuple[str, str, dict[int, str]]]:
    docs = [p for p in snapshot.files if _DOC.search(p) and not (is_memo(p) or p in shown or "node_modules/" in p)]
    docs.sort(key=lambda path: (not path.endswith("SKILL.md"), path.count("/")))
    for path, content in snapshot.read_many(docs[:_MAX_DOCS]):
        lines = decoded(content).split("\n") if len(content) <= MAX_BYTES else []
        for section in sections_of(lines):
            own = "\n".join(lines[section.first - 1 : section.own_last]).rstrip().split("\n")
            if len(own) > 1:
                yield path, section.trail[-1], dict(enumerate(own, section.first))


def _opens(name: str, line: str) -> bool:
    return name.rpartition(".")[2] in line and not line.lstrip().startswith(("#", "/", "*", "@"))


def terms_of(text: str) -> set[str]:
    return {word.removesuffix("s") for word in set(re.findall(r"[^\W\d_]{3,}", text.casefold())) - _COMMON}


def _stem(path: str) -> set[str]:
    return terms_of(path.rpartition("/")[2].partition(".")[0])


# The files that a task with no paths is likely to change, found from its words.

_MOST_READ = 2000
_MOST_FOUND = 6
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_PATH = re.compile(r"[\w@./\\-]*\w")
_CODE_NAME = re.compile(r"\b\w+(?:_|[a-z][A-Z])\w+|\b\w{3,}(?=[(`])")


def likely_files(snapshot: CommitFiles, task: Task) -> list[str]:
    """The best first. A word counts for more the rarer it is, and most in a file's name."""
    text = f"{task.title}\n{task.description}"
    paths = [path for path in snapshot.files if not is_memo(path) and not is_vendored(path)]
    words = _words(text)
    names = set(_CODE_NAME.findall(text))
    words_in = cache(partial(_among, words))
    by_name = _weighed({path: words_in(path.rpartition("/")[2].partition(".")[0]) for path in paths})
    by_folder = _weighed({path: words_in(path.rpartition("/")[0]) for path in paths})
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


def _among(words: set[str], text: str) -> set[str]:
    """Looking for a few words is much quicker than splitting each of a repository's names."""
    folded = text.casefold()
    found = {word for word in words if word in folded}
    return found and found & _words(text)


def _words(text: str) -> set[str]:
    return terms_of(_HUMP.sub(" ", text))
