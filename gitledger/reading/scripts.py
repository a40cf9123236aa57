"""What a check starts: its scripts, those that they start, and the tools that any of them names."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from gitledger.impact.languages import language_of, suffix_of
from gitledger.impact.syntax import folder_of, folders_above, is_test, joined
from gitledger.reading import makefiles
from gitledger.reading.documents import Table, at, document, flattened, strings
from gitledger.reading.tree import Tree, Unreadable, name_of, understanding

_MOST_WORDS = 500_000
_WORDS_A_LINE = 4
"""What it costs to begin a line, measured in words."""
_MOST_ARGUMENTS = 200
_LONGEST_LINE = 20_000
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".ps1", ".bat", ".cmd")
_INTERPRETER = re.compile(
    r"(?:ba|z|da|k)?sh|source|\.|py(?:thon|py)?[\d.]*|node|tsx|ts-node|bun|deno|ruby|perl|php|pwsh"
)
_PREFIX = re.compile(r"\w+=.*|-.*|\d+\w?|[!{]|if|then|elif|else|do|while|until|exec|time|timeout|env|command|nice|run")
_WRAPPERS = {"uv", "poetry", "pipenv", "pdm", "coverage", "npx", "cross-env", "xvfb-run", "c8", "nyc", "sudo"}
_ONLY_READS = {"shellcheck", "shfmt", "chmod", "cat", "echo", "printf", "grep", "git", "ls"}
_LOADS = {"--config", "--config-file", "--rcfile", "--require", "--import", "--loader", "--env-file", "-c", "-r"}
_PACKAGE_MANAGERS = {"npm", "yarn", "pnpm", "bun", "npm-run-all", "run-s", "run-p", "turbo", "lerna", "nx"}
_EVERY_PACKAGE = re.compile(r"-ws?|--workspaces?(?:=.*)?|workspaces?|-r|--recursive|--filter(?:=.*)?|-F|turbo|lerna|nx")
_ON_INSTALL = ("install", "prepare")
_TASK_FILES = {
    "nox": ("noxfile.py",),
    "invoke": ("tasks.py",),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "gulp": ("gulpfile.js", "gulpfile.mjs"),
    "grunt": ("Gruntfile.js",),
    "mage": ("magefile.go",),
    "pre-commit": (".pre-commit-config.yaml",),
}
_TASK_TABLES = {"hatch": "tool.hatch.envs", "pdm": "tool.pdm.scripts", "poe": "tool.poe", "task": "tool.taskipy"}
_OWN_FOLDER = re.compile(r"\$\((?:dirname|cd|git rev-parse|pwd)[^()]*(?:\([^()]*\)[^()]*)?\)|`dirname[^`]*`")
_VARIABLE_FOLDER = re.compile(r"^(?:\$\{[^}]*\}|\$\w+|\{\w+\}|<rootDir>)/")
_STARTS_PROGRAM = re.compile(
    r"\b(?:run|call|check_call|check_output|Popen|system|run_path|(?:exec|execFile|spawn|fork)(?:Sync)?|Command)"
    r"\(([^()]{0,2000})"
)
_QUOTED = re.compile(r"""["'`]([^"'`\n]*)["'`]|(sys\.executable|process\.execPath)""")
_IMPORTED = re.compile(r"""^[ \t]*(?:from|import) +([\w.]+)(?: import (\w+))?|["'](\.\.?/[\w./-]+)["']""", re.MULTILINE)
_MODULE_ENDINGS = ("", ".py", "/__main__.py", ".js", ".mjs", ".cjs", ".ts", "/index.js")
_PINNED = re.compile(r"(?<=[\w\]])(?:[=~>]=|@v?)\d+\.\d[\w.]*|(?<=rev: )\S+")
_INSTALLS = re.compile(r"\b(?:install|npx|uvx|go run|deps|requires|rev:)\s")


class Started:
    """The commands are followed by reading alone, so a name that a script computes is not found."""

    def __init__(self, tree: Tree, commands: Sequence[Sequence[str]], holds_tests: Callable[[str], bool]) -> None:
        self._tree = tree
        self._holds_tests = holds_tests
        self._seen: set[tuple[str, ...]] = set()
        self._words_read = 0
        self.scripts: dict[str, list[str]] = {}
        """Each file that is started, with those of its lines that decide what runs."""
        self.commands: list[list[str]] = []
        """Every simple command that was met."""
        self.paths: set[str] = set()
        """The files that are started and are tests, not scripts."""
        self.requirements: set[str] = set()
        """The files that a command hands to `pip install -r`."""
        self.unreadable: list[Unreadable] = []
        for words in commands:
            self._guarded(self._command, list(words), "", "")
        if not commands:
            self._guarded(self._workflows)
        self.tools = {_program(word) for words in self.commands for word in words}
        """Whatever may be the name of a program in them."""

    def _guarded(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            with understanding("a script that the checks start"):
                step(*arguments)
        except Unreadable as error:
            self.unreadable.append(error)

    def _workflows(self) -> None:
        """With no check of its own, a repository is judged by what its CI starts for a pull request."""
        for path in self._tree.inside(".github/workflows"):
            text = self._tree.text(path)
            if "pull_request" in text or "merge_group" in text:
                for script in re.findall(r"^[ -]*run: *(.*(?:\n {1,40}(?![ -]|[\w-]+:).*)*)", text, re.MULTILINE):
                    self._shell(script, "", "")

    def _shell(self, script: str, folder: str, home: str) -> None:
        """`folder` is where it runs, and `home` where its file lies."""
        variables: dict[str, str] = {}
        for line in filter(None, script.replace("\\\n", " ").split("\n")):
            line = _OWN_FOLDER.sub("$HERE", line[:_LONGEST_LINE])
            line = re.sub(r"\$\{?(\w+)\}?", lambda found: variables.get(found[1], found[0]), line)
            self._spend(_WORDS_A_LINE + len(line) // 8)
            for words in _simple_commands(line[:_LONGEST_LINE]):
                if assigned := re.fullmatch(r"(\w+)=([\w./ -]{1,200})", words[-1]):
                    variables[assigned[1]] = assigned[2]
                if words[0] in ("cd", "pushd") and words[1:]:
                    places = _places(words[1], folder, home)
                    folder = next((place for place in places if place in self._tree.folders), folder)
                else:
                    self._command(words, folder, home)

    def _spend(self, words: int) -> None:
        self._words_read += words
        if self._words_read > _MOST_WORDS:
            raise Unreadable("a script that the checks start", "leads to too many commands")

    def _text(self, path: str) -> str:
        """A file can be read again for each command that names it, so each time counts."""
        text = self._tree.text(path)
        self._spend(len(text) // 8)
        return text

    def _document(self, path: str) -> Table:
        self._text(path)
        return document(self._tree, path)

    def _is_new(self, *step: str) -> bool:
        self._spend(len(step))
        is_new = step not in self._seen
        self._seen.add(step)
        return is_new

    def _command(self, words: list[str], folder: str, home: str) -> None:
        if not self._is_new("command", folder, home, *words):
            return
        self.commands.append(words)
        start = next((i for i, word in enumerate(words) if not _PREFIX.fullmatch(word) and word not in _WRAPPERS), 0)
        if not words or _program(words[start]) in _ONLY_READS:
            return
        for number, word in enumerate(words):
            rest = words[number + 1 : number + _MOST_ARGUMENTS]
            self._tool(_program(word), rest, folder, home)
            if " " in word:
                self._shell(word.partition("=")[2] if re.match(r"[\w-]+=", word) else word, folder, home)
            # A bare name is looked for on PATH, unless a wrapper such as `uv run` takes it for a file.
            is_program = number == start and ("/" in word or "\\" in word or bool(suffix_of(word)))
            if is_program or word.endswith(_SHELL_SUFFIXES):
                self._file(word, folder, home)
            elif word.startswith("npm:"):
                self._package_scripts([word.removeprefix("npm:")], folder)
            option, _, value = word.partition("=")
            if option in _LOADS and (named := value or "".join(rest[:1])):
                self._loaded(named, words, folder, home)

    def _loaded(self, name: str, words: list[str], folder: str, home: str) -> None:
        if "install" in words or "sync" in words:
            self.requirements.update(_places(name, folder, home))
        elif _program(words[0]) not in ("cp", "rm", "wc", "black", "[", "test"):
            self._file(name, folder, home)

    def _tool(self, name: str, arguments: list[str], folder: str, home: str) -> None:
        self._spend(len(arguments) // 20)
        if name in _PACKAGE_MANAGERS or (name == "node" and "--run" in arguments):
            self._package_scripts([name, *arguments], folder)
        if name in ("make", "gmake"):
            self._make(arguments, folder)
        elif name == "tox":
            self._tox(arguments, folder)
        elif name == "go" and arguments[:1] == ["run"]:
            target = joined(folder, next((word for word in arguments[1:] if word[:1] != "-"), ""))
            for path in (target, *self._tree.inside(target)):
                if path.endswith(".go"):
                    self._script(path, folder)
        elif _INTERPRETER.fullmatch(name):
            self._interpreted(name, arguments, folder, home)
        for file in _TASK_FILES.get(name, ()):
            self._script(joined(folder, file), folder)
        if key := _TASK_TABLES.get(name):
            path = joined(folder, "pyproject.toml")
            table = at(self._document(path), key)
            self._record(path, [line for line in flattened(key, table) if "dependencies = " not in line])
            for line in strings(table):
                self._shell(line, folder, folder)

    def _interpreted(self, name: str, arguments: list[str], folder: str, home: str) -> None:
        for previous, word in zip(["", *arguments], arguments, strict=False):
            if word in ("--check", "-n", "--test", "-c", "-e") and not (word == "-e" and name.endswith("sh")):
                return
            if previous == "-m":
                self._file(word.replace(".", "/"), folder, home)
                return
            if not word.startswith("-") and word != "run" and previous not in (*_LOADS, "-W", "-X", "-o"):
                # A lone dot is more often a folder that a linter is given than the shell's `source`.
                if name != "." or not language_of(word):
                    self._file(word, folder, home)
                return

    def _file(self, word: str, folder: str, home: str) -> None:
        for place in _places(word, folder, home):
            if "*" in place:
                matches = [path for path in self._tree.inside(folder_of(place)) if fnmatchcase(path, place)]
                paths = [path for path in matches if not is_test(path)]
            else:
                paths = [place + ending for ending in _MODULE_ENDINGS if place + ending in self._tree][:1]
            for path in paths:
                self._script(path, folder)

    def _script(self, path: str, folder: str) -> None:
        is_manifest = name_of(path) in ("setup.py", "setup.cfg", "pyproject.toml", "package.json")
        if path not in self._tree or is_manifest or not self._is_new("script", path, folder):
            return
        if (target := self._tree.followed(path)) != path:
            self._record(path, [f"a link to {target}"])
            self._script(target, folder)
            return
        if self._holds_tests(path):
            self.paths.add(path)
            return
        text = self._text(path)
        self._record(path, significant_lines(path, text))
        if not language_of(path) and not re.match(r"#!.*(?:python|node)", text):
            commands = re.sub(r"^[ \t]*(?:- |@|entry: |cmd: )+", "", text, flags=re.MULTILINE)
            self._shell(commands, folder, folder_of(path))
            return
        for call in _STARTS_PROGRAM.findall(text):
            words = [quoted or "python" for quoted, _ in _QUOTED.findall(call)]
            self._shell(" ".join(words), folder, folder_of(path))
        self._imports(path, text, folder)

    def _imports(self, path: str, text: str, folder: str) -> None:
        """A script's modules lie beside it. Any other, and all at the root, may be the code that it checks."""
        home = folder_of(path)
        if not home or re.match(r"(?:src|lib)(?:/|$)", home) or name_of(path) == "__main__.py":
            return
        for module, member, relative in _IMPORTED.findall(text):
            name = relative or module.lstrip(".").replace(".", "/")
            for place in (joined(home, name), name, joined(home, f"{name}/{member}"), f"{name}/{member}"):
                for ending in _MODULE_ENDINGS:
                    if place.startswith(home + "/") and language_of(place + ending):
                        self._script(place + ending, folder)

    def _record(self, path: str, lines: Sequence[str]) -> None:
        if path in self._tree:
            unpinned = (_PINNED.sub("", line) if _INSTALLS.search(line) else line for line in lines)
            self.scripts.setdefault(path, []).extend(unpinned)

    def _package_scripts(self, words: list[str], folder: str) -> None:
        folder = joined(folder, _option(words, "--prefix", "--cwd", "-C", "--dir"))
        nearest = (joined(above, "package.json") for above in (folder, *folders_above(folder)))
        manifests = [path for path in nearest if path in self._tree][:1]
        if any(_EVERY_PACKAGE.fullmatch(word) for word in words):
            manifests = [path for path in self._tree.files if name_of(path) == "package.json" and not is_test(path)]
        names = ["test" if word in ("t", "tst", "cit", "it") else word for word in words]
        if words == ["yarn"] or {"ci", "install", "i", "cit", "it"} & set(words):
            names += _ON_INSTALL
        self._tree.load(manifests)
        for path in manifests:
            scripts = at(self._document(path), "scripts")
            self._spend(len(scripts) * len(names) // 4)
            for key in sorted(scripts):
                is_named = any(fnmatchcase(key, hook + name) for name in names for hook in ("", "pre", "post"))
                if is_named and self._is_new("package script", path, key):
                    self._record(path, list(flattened(f"scripts.{key}", scripts[key])))
                    self._shell(scripts[key], folder_of(path), folder_of(path))

    def _make(self, arguments: list[str], folder: str) -> None:
        place, file = _option(arguments, "-C", "--directory"), _option(arguments, "-f", "--file")
        folder = joined(folder, place)
        names = [file] if file else ["GNUmakefile", "makefile", "Makefile"]
        paths = [path for name in names if (path := joined(folder, name)) in self._tree][:1]
        goals = [word for word in arguments if re.fullmatch(r"[^-\d][^=]*", word) and word not in (place, file)]
        if not paths or not self._is_new("make", paths[0], *goals):
            return
        for path in paths:
            for name in makefiles.includes(self._text(path)):
                pattern = joined(folder, name)
                self._spend(_WORDS_A_LINE + len(self._tree.inside(folder_of(pattern))))
                found = [each for each in self._tree.inside(folder_of(pattern)) if fnmatchcase(each, pattern)]
                paths += [each for each in found if each not in paths]
        needed = makefiles.needed("\n".join(map(self._text, paths)), goals)
        for path in paths:
            own = {line.partition("#")[0].strip() for line in self._text(path).replace("\\\n", " ").split("\n")}
            self._record(path, [line for line in needed.lines if line.partition("#")[0].strip() in own])
        for target in needed.skippable:
            if "." not in target and (path := joined(folder, target)) in self._tree:
                self._record(path, [f"a file that makes `make {target}` do nothing"])
        for line in needed.commands:
            self._shell(line, folder, folder)

    def _tox(self, arguments: list[str], folder: str) -> None:
        if not self._is_new("tox", folder, *arguments):
            return
        for name in ("tox.ini", "setup.cfg", "tox.toml", "pyproject.toml"):
            path = joined(folder, name)
            table = self._document(path)
            if name.endswith(".toml"):
                table = dict(at(table, "tool.tox") if name == "pyproject.toml" else table)
                named, shared = table.pop("env", {}), table
            else:
                named = {key.partition(":")[2]: table[key] for key in table if key.startswith("testenv:")}
                shared = {key: table[key] for key in table if not key.startswith("testenv:")}
                shared = {key: shared[key] for key in shared if name == "tox.ini" or key in ("tox:tox", "testenv")}
            asked = _option(arguments, "-e") or " ".join(flattened("", shared))
            words = set(re.findall(r"\w+", asked))
            takes_all = "-m" in arguments or "-f" in arguments or "ALL" in words
            used = {key: named[key] for key in named if takes_all or words & set(re.findall(r"\w+", key))}
            self._record(path, list(flattened("tox", {**shared, "env": used})))
            for environment in (*shared.values(), *used.values()):
                for line in _tox_commands(environment):
                    self._shell(line.replace("{envpython}", "python"), folder, folder)


def significant_lines(path: str, text: str) -> list[str]:
    """Without blank lines, and without those that are only a comment."""
    language = language_of(path)
    comment = r"//(?!go:)" if language and language.name != "python" else r"#(?!!)"
    return [line.rstrip() for line in text.split("\n") if line.strip() and not re.match(comment, line.lstrip())]


def _tox_commands(environment: Any) -> Iterator[str]:
    for key in ("commands_pre", "commands", "commands_post"):
        value = at(environment, key) or []
        yield from [value] if isinstance(value, str) else (shlex.join(strings(command)) for command in value)


def _simple_commands(line: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(line.replace("`", ";"), posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        # A quotation goes on in the next line.
        words = re.findall(r"""[;&|()]+|[^\s;&|()"']+""", line)
    command: list[str] = []
    for word in [*words, ";"]:
        is_comment = word.startswith("#")
        if word.strip(";&|()") and not is_comment:
            command.append(word)
        elif command:
            yield command
            command = []
        if is_comment:
            return


def _program(word: str) -> str:
    return name_of(word.replace("\\", "/")).removesuffix(".exe").removesuffix(".cmd").partition("@")[0]


def _places(word: str, folder: str, home: str) -> list[str]:
    """The paths that a word may stand for. A variable at its start is taken for the script's folder, or the root."""
    word = word.replace("\\", "/")
    relative = _VARIABLE_FOLDER.sub("", word)
    folders = [folder] if relative == word and "/" not in word else [folder, home, ""]
    return list(dict.fromkeys(joined(each, relative) for each in folders))


def _option(words: Sequence[str], *names: str) -> str:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, _, value = word.partition("=")
        if name in names:
            return value or following
    return ""
