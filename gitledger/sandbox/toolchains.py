"""What compilers, interpreters and package managers need in the sandbox, with no grant.

Credentials lie beside toolchains, as `~/.cargo/credentials.toml` does beside `~/.cargo/bin`. So a folder is granted by
its parts, unless it is known to hold nothing but a toolchain.
"""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from gitledger.git.repository import Repository
from gitledger.sandbox import registries, user_hooks
from gitledger.sandbox.walls import Access

_VARIABLES = (
    "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "USER", "LOGNAME", "SHELL", "CI", "NO_COLOR", "LD_LIBRARY_PATH",
    "GIT_AUTHOR_*", "GIT_COMMITTER_*", "GIT_EXEC_PATH", "GIT_TEMPLATE_DIR", "HUSKY", "CC", "CXX",
    "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "PKG_CONFIG_PATH", "SDKROOT", "DEVELOPER_DIR", "CGO_ENABLED", "GOROOT",
    "JAVA_HOME", "RUST_BACKTRACE", "RUSTFLAGS", "RUSTUP_TOOLCHAIN", "PYTHONUNBUFFERED", "PYTHONUTF8", "UV_PYTHON",
    "PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "GOENV_VERSION", "ASDF_*_VERSION", "MISE_*_VERSION",
)  # fmt: skip
_LIKE_RBENV = ("bin", "libexec", "plugins", "pyenv.d", "rbenv.d", "nodenv.d", "shims", "version", "versions")
_WHOLE = ("",)
_MANAGERS = {
    "PYENV_ROOT": (".pyenv", _LIKE_RBENV),
    "RBENV_ROOT": (".rbenv", _LIKE_RBENV),
    "NODENV_ROOT": (".nodenv", _LIKE_RBENV),
    "GOENV_ROOT": (".goenv", _LIKE_RBENV),
    "RUSTUP_HOME": (".rustup", _WHOLE),
    "VOLTA_HOME": (".volta", _WHOLE),
    "NVM_DIR": (".nvm", ("nvm.sh", "nvm-exec", "alias", "versions")),
    "ASDF_DATA_DIR": (".asdf", _WHOLE),
    "MISE_DATA_DIR": (".local/share/mise", _WHOLE),
    "SDKMAN_DIR": (".sdkman", ("candidates",)),
    "PLAYWRIGHT_BROWSERS_PATH": (".cache/ms-playwright", _WHOLE),
}
"""By the variable that names its folder: where that is in the home folder otherwise, and its parts."""
_CHOSEN_VERSIONS = (".tool-versions", ".config/mise/config.toml")
_PARTS_OF_A_PREFIX = ("lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "Cellar", "etc/ca-certificates")
_PARTS_OF_CONDA = ("bin", "ssl", "go", "*-conda-*", "compiler_compat")
_MARKS_OF_A_KIT = ("pkg/tool", "lib/jrt-fs.jar")
"""Of a folder that holds only a Go, or a JDK."""
_ALREADY_OPEN = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_SOUGHT_IN_PARENTS = (
    ".cargo/config.toml", ".cargo/config", "Cargo.toml", "rust-toolchain", "rust-toolchain.toml", "rustfmt.toml",
    ".rustfmt.toml", "clippy.toml", "go.work", "pyproject.toml", "uv.toml", "setup.cfg", "tox.ini", "pytest.ini",
    "ruff.toml", ".ruff.toml", "package.json", "tsconfig.json", ".browserslistrc", ".prettierrc", ".eslintrc.json",
    ".yarnrc", ".yarnrc.yml", ".editorconfig", ".tool-versions", "mise.toml", ".mise.toml", ".python-version",
    ".ruby-version", ".node-version", ".nvmrc",
)  # fmt: skip
"""A tool that sees one of these above the checkout, and cannot read it, gives up."""
_PYTHON_OF_PRE_COMMIT = re.compile(r"^INSTALL_PYTHON='?(/[^'\n]+/bin/python[\d.]*)'?$", re.MULTILINE)
DOWNLOADS, BUILDS = "downloads", "builds"
"""The parts of a cache: what can be copied to another place, and what may name its own, as pre-commit's does."""
_CACHES = {
    "XDG_CACHE_HOME": BUILDS,
    "GOCACHE": f"{BUILDS}/go-build",
    "UV_PYTHON_INSTALL_DIR": f"{BUILDS}/uv-python",
    "PIP_CACHE_DIR": f"{DOWNLOADS}/pip",
    "UV_CACHE_DIR": f"{DOWNLOADS}/uv",
    "npm_config_cache": f"{DOWNLOADS}/npm",
    "GOMODCACHE": f"{DOWNLOADS}/go-modules",
}
_CACHES_IN_THE_HOME = (
    ".cargo/registry", ".cargo/git", ".m2/repository", ".gradle/caches", ".gradle/wrapper", ".yarn/berry/cache",
    ".bun/install/cache", ".nuget/packages", ".local/share/pnpm/store",
)  # fmt: skip
"""The folders around these hold settings too, which must not last from one command's run to the next."""


def access(caches: Path, checkout: Path, clone: Repository) -> Access:
    """`caches` is a folder that lasts from run to run, and is not the user's own."""
    write = (caches / DOWNLOADS, caches / BUILDS)
    for folder in write:
        folder.mkdir(parents=True, exist_ok=True)
    values = registries.variables()
    read = [*registries.paths_in([*values.values(), *registries.files(clone).values()])]
    values |= {name: str(caches / part) for name, part in _CACHES.items()}
    values["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), *map(str, _pythons_of_uv())])
    for variable, (usual, parts) in _MANAGERS.items():
        if (root := Path(os.environ.get(variable) or Path.home() / usual)).is_absolute() and os.path.isdir(root):
            values[variable] = str(root)
            read += [root / part for part in parts]
    read += _on_the_path(values["PATH"], clone.root)
    read += _named_by_variables()
    read += _ourselves()
    read += _interpreters_of_hooks(user_hooks.folder(clone))
    read += _settings_around(checkout)
    return Access(tuple(filter(os.path.exists, dict.fromkeys(read))), write, _VARIABLES, values)


def fill_home(home: Path, caches: Path, clone: Repository) -> None:
    """Before any command has run, and after the grants are linked there, since they go first."""
    for name, text in registries.files(clone).items():
        if _is_free(home, name):
            (home / name).write_text(text, encoding="utf-8")
    for name in _CACHES_IN_THE_HOME:
        cache = caches / DOWNLOADS / name.strip(".").replace("/", "-")
        with contextlib.suppress(FileExistsError):
            cache.mkdir()
        if _is_free(home, name):
            (home / name).symlink_to(cache)


def for_program(program: str) -> Access:
    """The program, wherever it is installed."""
    found = shutil.which(program) if os.path.isabs(program) or not os.path.dirname(program) else None
    if found is None:
        return Access()
    read = [*_installed(Path(found)), *_prefix_of(Path(found).parent)]
    with contextlib.suppress(OSError), open(found, "rb") as file:
        if interpreter := re.match(rb"#! ?(/\S+)", file.readline(1000)):
            read += _interpreter(Path(os.fsdecode(interpreter[1])))
    return Access(tuple(read))


def _is_free(home: Path, name: str) -> bool:
    """Makes the folders above it. A link on the way would lead into the user's own files."""
    if any(os.path.islink(home / each) for each in Path(name).parents) or os.path.lexists(home / name):
        return False
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    return True


def _on_the_path(path: str, clone: Path) -> Iterator[Path]:
    for folder in dict.fromkeys(Path(each) for each in path.split(os.pathsep) if os.path.isabs(each)):
        if str(folder) in _ALREADY_OPEN or not os.path.isdir(folder):
            continue
        yield folder
        yield from _prefix_of(folder)
        # Their thousands of links all lead to what is granted already.
        if os.path.isdir(folder.parent / "Cellar") or folder.resolve().is_relative_to("/nix/store"):
            continue
        with contextlib.suppress(OSError):
            for link in [Path(each) for each in os.scandir(folder) if each.is_symlink()]:
                if os.sep in os.readlink(link) and link.is_file() and not link.resolve().is_relative_to(clone):
                    yield from _installed(link)


def _installed(program: Path) -> Iterator[Path]:
    """What a link on PATH leads to, as pipx, uv and npm make them."""
    target = program.resolve()
    yield target
    if modules := [each for each in target.parents if each.name == "node_modules"]:
        yield modules[-1]
    elif target != program:
        yield from _prefix_of(target.parent)


def _interpreter(program: Path) -> list[Path]:
    return [*_installed(program), *_prefix_of(program.parent)]


def _prefix_of(folder: Path) -> Iterator[Path]:
    """What the programs in a folder `bin` need beside it."""
    prefix = folder.parent
    if folder.name != "bin" or str(folder) in _ALREADY_OPEN or prefix.resolve() == Path.home().resolve():
        return
    if os.path.isdir(prefix / ".git/polaris"):
        return  # Its `lib` is the user's copy of the code that is to be checked.
    if prefix.name == ".local":
        # Its `share` is where all programs keep the user's data, keyrings too.
        yield from (prefix / "lib", prefix / "libexec", prefix / "include", prefix / "share/git-core")
        return
    yield from (prefix / name for name in _PARTS_OF_A_PREFIX)
    if any(os.path.exists(prefix / mark) for mark in _MARKS_OF_A_KIT):
        yield prefix
    if os.path.isdir(prefix / "conda-meta"):
        yield from (part for pattern in _PARTS_OF_CONDA for part in prefix.glob(pattern))
    if os.path.exists(prefix / "pyvenv.cfg"):
        yield folder
        if (python := (folder / "python").resolve()).parent != folder.resolve():
            yield python
            yield from _prefix_of(python.parent)


def _settings_around(checkout: Path) -> Iterator[Path]:
    sought = [os.path.join(folder, name) for folder in checkout.parents for name in _SOUGHT_IN_PARENTS]
    sought += [os.path.join(Path.home(), name) for name in _CHOSEN_VERSIONS]
    for path in map(Path, filter(os.path.isfile, sought)):
        if not registries.holds_credentials(registries.text_of(path)):
            yield path


def _pythons_of_uv() -> list[Path]:
    """uv cannot write beside them, so it installs others into the cache, and finds these on PATH."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return sorted(Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python").glob("*-*/bin"), reverse=True)


def _named_by_variables() -> Iterator[Path]:
    for name in ("LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "GIT_EXEC_PATH", "GIT_TEMPLATE_DIR", "GOROOT", "JAVA_HOME"):
        yield from (Path(each) for each in os.environ.get(name, "").split(os.pathsep) if os.path.isabs(each))


def _ourselves() -> Iterator[Path]:
    """For `git polaris` and its hooks."""
    # Python must list the folder around our package to import it, which matters for an editable install.
    yield from Path(__file__).parents[1:3]
    yield from _interpreter(Path(sys.executable))
    yield from (Path(each) for each in sys.path if each.endswith("-packages"))


def _interpreters_of_hooks(hooks: Path) -> Iterator[Path]:
    """pre-commit's hook names the Python that installed it, which need not be on PATH."""
    for hook in (*hooks.glob("*"), *Path(f"{hooks}.polaris").glob("*")):
        for python in _PYTHON_OF_PRE_COMMIT.findall(registries.text_of(hook)):
            yield from _interpreter(Path(python))
