"""Telling from a failed command's output what the sandbox kept from it, and how the owner can grant that.

The kernel reports a denial only to the command. Its output can be an agent's invention, so nothing of it is repeated
but the name of a path or a variable that this machine has, and a grant that gives much away says so.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gitledger.errors import Failed
from gitledger.sandbox import confine, registries, toolchains
from gitledger.sandbox.commands import Denial, Program
from gitledger.sandbox.walls import NOTHING, Access, Walls
from gitledger.text import argument, printable

INSTALL_IN_SETUP = "have `setup` install the project into a .venv in the checkout, and run it from there"
_LAST_LINES, _LONGEST_LINE = 200, 2000
_LINES_OF_A_CAUSE = 4
"""Cargo and uv name the path, and give the reason some lines further down."""
_DENIED = re.compile(
    r"(?i)permission denied|operation not permitted|read-only file system|\bEROFS\b|\bEACCES\b|\bEPERM\b|access ?denied"
)
_MISSING = re.compile(r"(?i)no such file|\bENOENT\b|not found|not exist|(cannot|can't|could not) (find|open)")
_FAILED = re.compile(r"(?i)error|fail")
_WRITING = re.compile(r"(?i)\b(writ|creat|mkdir|touch|remov|unlink|renam|install|read-only|erofs)")
_UNSET = re.compile(r"(?i)KeyError|unbound|not (set|defined|found)|unset|missing|required|undefined|must|empty|\bset\b")
_NO_LOGIN = re.compile(r"(?i)\b(E|HTTP |error |status )40[17]\b|unauthorized|authentication required|\bUser for ")
_NO_MODULE = re.compile(r"No module named '?(\w+)")
_PATH = re.compile(r"""['"`\u2018](/[^'"`\u2019\n]+)['"`\u2019]|(?<![\w/.])(/[^\s'"`:,;()\\]+)""")
_SECRET_VARIABLE = re.compile(r"(?i)token|secret|passw|key|auth|credential|cookie|dsn")
_SECRET_FILE = re.compile(r"(?i)token|secret|passw|credential|auth|keyring|keychain|^id_|^\.env|\.(pem|key|p12)$")
_LOGINS = (
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".gitconfig",
    ".git-credentials", ".config/gh", ".config/gcloud", ".config/git", ".cargo/credentials.toml", ".m2/settings.xml",
    ".gradle/gradle.properties", ".local/share/keyrings", ".claude", ".claude.json", ".codex", ".gemini", ".mozilla",
)  # fmt: skip
_OURS = ("POLARIS_", "XDG_", "GIT_", "PWD", "OLDPWD", "SHLVL", "VIRTUAL_ENV", "CARGO_HOME")
_SHARED_DEVICES = (
    ("/dev/pts", r"openpt|forkpty|out of pty|pseudo-? ?terminal", "open your other terminals, and read what you type"),
    ("/dev/shm", r"SemLock|sem_open|shm_open", "read and change all in it, such as your other programs' shared memory"),
)
"""Each with the words of a failure, which seldom name it, and with what its grant lets an agent do."""
_GIVES_CREDENTIALS = "gives every agent the credentials in it"


def find(output: str, walls: Walls, more: Access = NOTHING) -> Denial | None:
    """`more` is what this command got, beyond the others in its checkout."""
    if not walls.is_on:
        return None
    lines = [line[:_LONGEST_LINE] for line in output.splitlines()[-_LAST_LINES:]][::-1]
    access = walls.access | more
    for denials in (
        _installed_copies(lines, walls, access),
        _shared_devices(lines, access),
        _denied_paths(lines, walls, access),
        _missing_from_the_home(lines, walls),
        _unset_variables(lines, walls.environment(more)),
        _missing_logins(lines, walls, access),
    ):
        if denial := next(denials, None):
            return Denial(printable(denial.what), printable(denial.fix))
    return None


def require_no_copy(clone: Path, checks: Sequence[Program]) -> None:
    """A check could import such a copy in place of the work, and pass."""
    for package in _copies_of_the_clone(clone, checks):
        message = f"{package} was installed from this clone, so a check could test that copy and not the work"
        raise Failed("installed_copy", message, f"uninstall it there, or {INSTALL_IN_SETUP}")


def _copies_of_the_clone(clone: Path, checks: Sequence[Program]) -> list[Path]:
    """Python packages that `pip install .` has copied to where these commands find them. No denial shows those."""
    read = {path for check in checks for path in toolchains.for_program(check.words[0]).read if path.name == "lib"}
    found = []
    for record in sorted(each for library in read for each in library.glob("python*/site-packages/*/direct_url.json")):
        text = registries.text_of(record)
        if re.search(f'"{re.escape(clone.resolve().as_uri())}["/]', text) and '"editable"' not in text:
            found.append(record.parent.with_suffix(""))
    return found


def _installed_copies(lines: Sequence[str], walls: Walls, access: Access) -> Iterator[Denial]:
    """Python passes over a folder that it cannot list, and says only that the module is missing."""
    modules = {name for line in lines for name in _NO_MODULE.findall(line)}
    if not modules:
        return
    clone = walls.hidden[0]
    for library in (each for each in access.read if each.name == "lib"):
        for pattern in ("*.pth", "*.egg-link", "_*editable*.py"):
            for file in library.glob(f"python*/site-packages/{pattern}"):
                for path in _paths([registries.text_of(file)]):
                    if path.is_relative_to(clone) and any(_has_module(path, name) for name in modules):
                        yield Denial(
                            f"it imports a copy that is installed from your clone, {_shown(path)}, and not the work",
                            INSTALL_IN_SETUP,
                        )


def _has_module(path: Path, name: str) -> bool:
    return path.stem == name or os.path.exists(path / name) or os.path.exists(path / f"{name}.py")


def _shared_devices(lines: Sequence[str], access: Access) -> Iterator[Denial]:
    """Where the command has none of its own."""
    for folder, words, cost in _SHARED_DEVICES:
        is_covered = any(each.is_relative_to(folder) for each in (*access.read, *access.write))
        if _is_under(Path(folder), access.write) or (confine.can_have_own_mounts() and not is_covered):
            continue
        names_it = re.compile(rf"{words}|{folder}(/[^/\s]*)?(\s|$)").search
        for number, line in enumerate(lines):
            is_failure = _DENIED.search(line) or (names_it(line) and _FAILED.search(line))
            if is_failure and any(map(names_it, lines[number : number + _LINES_OF_A_CAUSE + 1])):
                fix = f"this lets every agent {cost}: git config --add polaris.sandbox.write {folder}"
                yield Denial(f"the sandbox cannot give it a {folder} of its own here", fix)


def _denied_paths(lines: Sequence[str], walls: Walls, access: Access) -> Iterator[Denial]:
    for number, line in enumerate(lines):
        if not _DENIED.search(line):
            continue
        said = [line] if _PATH.search(line) else lines[number : number + _LINES_OF_A_CAUSE + 1]
        # A message begins with its program or script, so the last path on a line is the one that was denied.
        paths = [path for each in said for path in list(_paths([each]))[-1:]]
        if not paths or _is_under(path := paths[0], access.write) or path.is_relative_to("/proc"):
            continue
        there = next(each for each in (path, *path.parents) if os.path.exists(each))
        is_readable, is_ordinary = _is_under(path, access.read), os.path.isfile(path) or os.path.isdir(path)
        if is_readable or not is_ordinary or _WRITING.search(_PATH.sub("", " ".join(said))):
            if os.access(there, os.W_OK):
                yield _denial("write", there, walls)
        elif os.access(path, os.R_OK):
            yield _denial("read", path, walls)


def _missing_from_the_home(lines: Sequence[str], walls: Walls) -> Iterator[Denial]:
    for path in _paths([line for line in lines if _MISSING.search(line)]):
        if walls.home not in path.parents or os.path.exists(path):
            continue
        if os.path.exists(users := Path.home().resolve() / path.relative_to(walls.home)):
            yield _denial("read", users, walls)


def _unset_variables(lines: Sequence[str], passed: dict[str, str]) -> Iterator[Denial]:
    for line in filter(_UNSET.search, lines):
        for name in re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", line):
            if name in os.environ and name not in passed and not name.startswith(_OURS):
                yield _variable(name, f"the sandbox does not pass on {name}")


def _missing_logins(lines: Sequence[str], walls: Walls, access: Access) -> Iterator[Denial]:
    if not any(map(_NO_LOGIN.search, lines)):
        return
    for each in registries.withheld():
        if isinstance(each, Path) and not _is_under(each.resolve(), access.read):
            yield _denial("read", each, walls)
        elif isinstance(each, str) and walls.environment().get(each) != os.environ[each]:
            yield _variable(each, f"the sandbox passes on {each} without its credentials")


def _variable(name: str, what: str) -> Denial:
    line = f"git config --add polaris.sandbox.env {name}"
    if _SECRET_VARIABLE.search(name) or registries.holds_credentials(os.environ[name]):
        return Denial(what, f"this {_GIVES_CREDENTIALS}: {line}")
    return Denial(what, f"to grant it: {line}")


def _denial(right: str, path: Path, walls: Walls) -> Denial:
    what = f"the sandbox does not let it {right} {_shown(path)}"
    if right == "read" and path in walls.checkout.parents:
        return Denial(what, "it looks above its checkout, so give the project its own settings file for that tool")
    if any(each.is_relative_to(path) for each in (Path.home().resolve(), walls.tmp, walls.checkout)):
        return Denial(what, "a grant of all that would undo the sandbox, so have it use $TMPDIR or its checkout")
    line = f"git config --add polaris.sandbox.{right} {argument(_shown(path))}"
    if cost := _given_away(right, path, walls):
        return Denial(what, f"this {cost}: {line}")
    return Denial(what, f"to grant it: {line}")


def _given_away(right: str, path: Path, walls: Walls) -> str | None:
    if _overlaps(path, [*walls.hidden, walls.checkout.parent]):
        if right == "write":
            return "lets every agent change your clone, its remote or other runs, and so pass every gate"
        return (
            "shows every agent that part of your clone, with any credentials there, and checks may test it for the work"
        )
    if path.is_socket():
        return "lets every agent do all that the service behind it does for you"
    is_secret = any(map(_SECRET_FILE.search, path.parts[-2:])) or registries.holds_credentials(registries.text_of(path))
    if is_secret or _overlaps(path, [(Path.home() / name).resolve() for name in _LOGINS]):
        return _GIVES_CREDENTIALS
    if right == "write":
        return "lets every agent change what is there, though you may later run it"
    if path.is_dir():
        return "shows every agent all that is in it"
    return None


def _paths(lines: Sequence[str]) -> Iterator[Path]:
    for line in lines:
        for quoted, bare in _PATH.findall(line.replace("\0", "")):
            yield Path(os.path.realpath(quoted or bare.rstrip(".")))


def _is_under(path: Path, grants: Sequence[Path]) -> bool:
    return any(path.is_relative_to(os.path.realpath(each)) for each in grants)


def _overlaps(path: Path, others: Sequence[Path]) -> bool:
    return any(path.is_relative_to(each) or each.is_relative_to(path) for each in others)


def _shown(path: Path) -> str:
    home = Path.home().resolve()
    return f"~/{path.relative_to(home).as_posix()}" if home in path.parents else str(path)
