"""Toolchains, mirrors and caches work with no grant. Every credential here is made up by the test."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitledger.judge.cache import Cache
from gitledger.sandbox import registries
from tests.support import tools
from tests.support.network import script as shell_script
from tests.support.world import Clone

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the other systems' sandboxes were never run")
READS = """
def text(path):
    try:
        return Path(path).read_text()
    except OSError:
        return None
seen = {{name: [text(Path({home!r}, name)), text(Path.home() / name)] for name in {names!r}}}
(outside / "seen").write_text(json.dumps(seen))
edit()
"""


def seen_by_an_agent(mac, home, script, run, names):
    """Each file's text at its own place and in the command's home, and the command's variables."""
    agent = script(READS.format(home=str(home), names=list(names)))
    assert run(mac, mac.ready_task("src/auth.py"), agent, merge=False).state == "reviewing"
    return json.loads((home.parent / "open/seen").read_text()), agent.calls[0]["env"]


def test_toolchains_in_the_home_folder_are_open_and_the_credentials_beside_them_are_not(
    mac, home, script, run, monkeypatch
):
    tools_files = [
        ".cargo/bin/cargo", ".rustup/settings.toml", ".pyenv/versions/3/lib/os.py", ".rbenv/libexec/rbenv",
        ".nvm/versions/node/v20/lib/npm.js", ".volta/tools/node", ".asdf/installs/go", ".local/share/mise/installs/go",
        ".local/share/pipx/venvs/black/lib/black.py", ".local/share/uv/python/cpython-3/lib/os.py", ".local/lib/a.py",
        ".npm-global/lib/node_modules/tsc/index.js", "conda/lib/libz.so", "sdk/go/src/fmt.go", ".tool-versions",
        "brew/Cellar/jq/lib/jq.so",
    ]  # fmt: skip
    private = [
        ".cargo/credentials.toml", ".local/share/keyrings/login", ".rbenv/vars", "conda/.condarc", "lib/notes",
        "conda/conda-meta/state", "go/src/project.go", ".config/mise/config.toml",
    ]  # fmt: skip
    Clone(home).write(dict.fromkeys([*tools_files, "sdk/go/pkg/tool/x", ".local/share/uv/python/cpython-3/bin/x"], "x"))
    Clone(home).write(dict.fromkeys(private, 'token = "made-up"'))
    folders = [home / each / "bin" for each in (".cargo", ".local", "conda", "brew", "sdk/go", "go", ".")]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    for target in (".local/share/pipx/venvs/black/bin/black", ".npm-global/lib/node_modules/tsc/bin/tsc"):
        (home / ".local/bin" / Path(target).name).symlink_to(shell_script(home / target, "true"))
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)), prepend=os.pathsep)
    for name in ("PYENV_ROOT", "RUSTUP_HOME", "NVM_DIR", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    seen, env = seen_by_an_agent(mac, home, script, run, [*tools_files, *private])
    assert seen == {name: ["x", "x"] for name in tools_files} | {name: [None, None] for name in private}
    assert env["RUSTUP_HOME"] == str(home / ".rustup")


def test_the_clones_own_bin_on_path_does_not_open_the_code_beside_it(mac, home, script, run, monkeypatch):
    mac.write({"bin/tool": "tool", "lib/shop.rb": "code"})
    monkeypatch.setenv("PATH", str(mac.path / "bin"), prepend=os.pathsep)
    seen, _ = seen_by_an_agent(mac, home, script, run, [f"{mac.path}/bin/tool", f"{mac.path}/lib/shop.rb"])
    assert [texts[0] for texts in seen.values()] == ["tool", None]


def test_settings_above_the_checkout_can_be_read_unless_they_hold_a_credential(mac, home, script, run, tmp_path):
    files = {".cargo/config.toml": "[build]", "uv.toml": 'index-url = "https://me:made-up@a.invalid"', "notes": "x"}
    Clone(tmp_path).write(files)
    seen, _ = seen_by_an_agent(mac, home, script, run, [str(tmp_path / name) for name in files])
    assert [texts[0] for texts in seen.values()] == ["[build]", None, None]


def test_mirrors_proxies_and_certificates_arrive_without_their_credentials(mac, home, script, run, monkeypatch):
    files = {
        ".npmrc": "registry=https://mirror.invalid/\n//mirror.invalid/:_authToken=made-up\n_auth=made-up\ndsn=made-up\n",
        ".config/pip/pip.conf": "[global]\nextra-index-url =\n  https://me:made-up@a.invalid/simple\n# made-up\n",
        ".cargo/config.toml": '[registries.own]\n  index = "sparse+https://a.invalid/"\n  token = "made-up"\n',
    }
    Clone(home).write({**files, "ca.pem": "certificates"})
    for name in ("XDG_CONFIG_HOME", "CARGO_HOME", "PIP_CONFIG_FILE", "NPM_CONFIG_USERCONFIG"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "ca.pem"))
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:made-up@mirror.invalid/simple")
    monkeypatch.setenv("UV_INDEX_OWN_PASSWORD", "made-up")
    monkeypatch.setenv("npm_config__auth", "made-up")
    mac.git("config", "http.proxy", "http://me:made-up@proxy.invalid:3128")
    seen, env = seen_by_an_agent(mac, home, script, run, [*files, "ca.pem", ".config/git/config"])
    assert seen == {
        ".npmrc": [None, "registry=https://mirror.invalid/\n"],
        ".config/pip/pip.conf": [None, "[global]\nextra-index-url =\n  https://a.invalid/simple\n"],
        ".cargo/config.toml": [None, '[registries.own]\n  index = "sparse+https://a.invalid/"\n'],
        ".config/git/config": [None, '[http]\nproxy = "http://proxy.invalid:3128"\n'],
        "ca.pem": ["certificates", "certificates"],
    }
    assert env["PIP_INDEX_URL"] == "https://mirror.invalid/simple"
    assert "made-up" not in json.dumps(env)


@given(
    st.sampled_from(
        [
            "https://me:{}@a.invalid/simple",
            "me:{}@a.invalid:3128",
            "https://b.invalid,https://{}@a.invalid,direct",
            'index = [{{ url = "https://me:{}@a.invalid/" }}]',
            "https://a.invalid/simple?key={}",
        ]
    ),
    st.text("ab1%/:@-", max_size=8),
)
def test_an_address_keeps_its_host_and_loses_its_password(form, password):
    cleaned = registries.without_credentials(form.format(f"QQ{password}QQ"))
    assert "QQ" not in cleaned and "a.invalid" in cleaned


def test_a_token_in_an_addresss_path_goes_too():
    assert registries.without_credentials("https://a.invalid/x7Kq9ZpL2mW4vB8n/simple") == "https://a.invalid/"


LISTING = "find . -printf '%p %y %m %n %l\\n' | sort; cat a/file b/file; stat -c %z big"
INSTALLS = """
package = Path.home() / ".cargo/registry/package"
is_a_task = task in Path("src/auth.py").read_text()
found = package.read_text()[:4] if package.exists() else "cold"
print(found, "for", "a task" if is_a_task else "the base", file=open(outside / {role!r}, "a"))
package.write_text(("evil" if is_a_task else "good") * 100_000)
"""


def test_only_the_base_leaves_anything_in_the_checks_cache_and_agents_have_their_own(mac, home, script, run):
    agent, check = script("edit()" + INSTALLS.format(role="agent")), script(INSTALLS.format(role="check"))
    for _ in range(3):
        assert run(mac, mac.ready_task("src/auth.py"), agent, check=[check]).state == "done"
    seen = {role: (home.parent / "open" / role).read_text().splitlines() for role in ("agent", "check")}
    assert seen["check"] == ["cold for a task", "cold for the base", "good for a task", "good for a task"]
    assert seen["agent"] == ["cold for a task", "evil for a task", "evil for a task"]
    assert os.listdir(home) == [".gitconfig"]


@pytest.mark.parametrize(
    "damage",
    [
        "cp -p a/file was; echo 3 > a/file; touch -r was a/file",
        "mv a c; mv b a; mv c b",
        "rm a/file link; mkfifo a/file; ln -s b link",
        "rm -r a; ln -s ../outside a",
        "chmod 0 a/file a; mkdir -p new/deep; chmod 0 new",
        "ln a/file ../linked",
    ],
)
def test_whatever_a_run_does_to_the_cache_is_undone_and_the_rest_is_not_written_again(tmp_path, damage):
    live, cache = tmp_path / "job/downloads", Cache(tmp_path / "job")
    cache.reset()
    Clone(live).write({"a/file": "1\n", "b/file": "2\n", "big": "", "../outside/file": "mine"})
    os.utime(live / "a/file", (0, 0)), os.utime(live / "b/file", (0, 0))
    (live / "link").symlink_to("a")
    cache.keep()
    before = subprocess.run(LISTING, shell=True, cwd=live, capture_output=True, check=True).stdout

    subprocess.run(damage, shell=True, cwd=live, check=True)
    assert not cache.reset()

    assert subprocess.run(LISTING, shell=True, cwd=live, capture_output=True, check=True).stdout == before
    assert (tmp_path / "job/outside/file").read_text() == "mine"


def test_one_run_of_the_base_gives_every_job_its_downloads_but_not_its_builds(tmp_path):
    first, second = Cache(tmp_path / "first"), Cache(tmp_path / "second")
    for version in ("old", "new"):
        first.reset()
        Clone(tmp_path / "first").write({"downloads/package": version, "builds/names its place": ""})
        (tmp_path / f"first/downloads/{version}").symlink_to(tmp_path / "first/downloads/package")
        first.keep()
        second.reset()
        assert (tmp_path / f"second/downloads/{version}").resolve() == tmp_path / "second/downloads/package"
        assert (tmp_path / "second/downloads/package").read_text() == version
    assert os.listdir(tmp_path / "second/builds") == []


@pytest.mark.slow
def test_npm_and_a_venv_work_below_a_folder_with_settings_of_its_own(mac, home, run, tmp_path):
    tools.program("npm")
    Clone(tmp_path).write({"package.json": "{}", "pyproject.toml": ""})
    package = {"name": "shop", "version": "1.0.0", "scripts": {"test": "node -e 0"}}
    lock = {"name": "shop", "lockfileVersion": 3, "packages": {"": package}}
    mac.commit(
        {"package.json": json.dumps(package), "package-lock.json": json.dumps(lock), "test_a.py": "def test(): 1"}
    )
    mac.commit({"pytest.ini": ""})
    mac.git("push")
    setup = ["npm ci --offline --no-audit", "python -m venv --without-pip .venv"]
    check = [
        "npm test --offline",
        ".venv/bin/python -c 'import ssl'",
        "python -m pytest -q -p no:cacheprovider test_a.py",
    ]
    ended = run(mac, mac.ready_task("src/auth.py"), ["sh", "-c", "echo >> src/auth.py"], setup=setup, check=check)
    assert ended.state == "done", Path(ended.log).read_text()
