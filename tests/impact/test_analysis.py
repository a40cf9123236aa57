import random
import shutil
import subprocess
import sys

import pytest

from gitledger.errors import Failed
from gitledger.format.policy import Policy
from gitledger.git.commit_files import CommitFiles
from gitledger.git.repository import Repository
from gitledger.impact.analysis import analyse
from gitledger.impact.graph import outline, summarise
from gitledger.impact.languages import language_of
from tests.bench.impact import edges
from tests.impact.test_languages import GO, RUST

CHAIN = {"m0.py": "import m1", **{f"m{n}.py": f"import m{n - 1}" for n in range(1, 6)}}


@pytest.fixture
def blobs_read(monkeypatch):
    paths, read_many = [], CommitFiles.read_many

    def noting(snapshot, wanted):
        for path, content in read_many(snapshot, wanted):
            paths.append(path)
            yield path, content

    monkeypatch.setattr(CommitFiles, "read_many", noting)
    return paths


def test_dependants_are_counted_to_depth_three_nearest_first(project):
    repo = project(CHAIN)
    impact = repo.impact("m0.py")
    assert impact.dependants == ("m1.py", "m2.py", "m3.py")
    assert (impact.risk, impact.source, impact.direct, impact.symbols) == ("LOW", "auto", 1, 3)
    assert impact.commit == repo.git("rev-parse", "HEAD")
    assert repo.impact("m0.py", "M1.PY").dependants == ("m2.py", "m3.py", "m4.py")


def test_risk_follows_the_policys_thresholds_and_fifty_dependants_are_listed(project):
    repo = project({"core/a.py": "", **{f"u{n}.py": "import core.a" for n in range(60)}})
    for lock in ("core/a.py", "core/", "core", "**/a.py"):
        impact = repo.impact(lock)
        assert (impact.risk, impact.symbols, len(impact.dependants)) == ("CRITICAL", 60, 50)
    assert repo.impact("core/", policy=Policy(direct_thresholds=(60, 61, 62))).risk == "MEDIUM"


def test_the_counts_are_those_of_a_plain_search_in_a_random_project(project):
    chance = random.Random(7)
    imports = {n: chance.sample(range(40), 2) for n in range(40)}
    repo = project({f"m{n}.py": "".join(f"import m{m}\n" for m in used) for n, used in imports.items()})
    for start in range(0, 40, 5):
        reached = {start}
        for _ in range(3):
            reached |= {n for n, used in imports.items() if reached.intersection(used)}
        assert set(repo.impact(f"m{start}.py").dependants) == {f"m{n}.py" for n in reached - {start}}


def test_the_commit_is_analysed_and_not_the_work_tree(project):
    repo = project(CHAIN)
    repo.write({"m5.py": "def (", "new.py": "import m5"})
    assert repo.direct("m5.py") == set()


def test_what_cannot_be_analysed_is_unknown_with_its_cause(project):
    repo = project({
        **CHAIN, "a.lua": "", "bad.py": "x = 1\ndef f(:\n", "conf.yml": "", "data.json": "{}", "requirements.txt": "",
        "big.js": "//" + "x" * 2_000_000, "web/tsconfig.json": "{oops", "web/a.ts": "", "package.json": "{}",
        "victim.py": "", "hider.py": "x = (\nfrom victim imp",
    })  # fmt: skip
    blob = repo.git("rev-parse", "HEAD:m0.py")
    repo.git("update-index", "--add", "--cacheinfo", f"120000,{blob},link.py", "--cacheinfo", f"160000,{blob},sub")
    repo.git("commit", "--quiet", "--message", "Link")
    causes = {
        "a.lua": "a.lua is not Python", "bad.py": "bad.py does not parse at line 2", "conf.yml": "conf.yml is not",
        "data.json": "data.json is not", "requirements.txt": "requirements.txt is not", "big.js": "larger than 2 MB",
        "web/a.ts": "web/tsconfig.json cannot be read", "package.json": "package.json is not",
        "victim.py": "and may use victim", "link.py": "a symbolic link", "sub/a.py": "sub is a submodule",
        "new/001.sql": "new/001.sql is not", "new/": "new/ matches no file", "new/**": "matches no file",
    }  # fmt: skip
    for lock, cause in causes.items():
        impact = repo.impact("m0.py", lock)
        assert impact.risk == "UNKNOWN", lock
        assert cause in impact.note
        assert impact.symbols == 3
    assert repo.impact("imp.py").risk == "LOW"
    nothing = repo.impact()
    assert (nothing.risk, nothing.symbols, nothing.note) == ("UNKNOWN", None, "the task names no files")
    assert repo.impact("m0.py").note == "not read in full: bad.py, hider.py"


def test_prose_and_new_source_files_have_no_dependants_unless_something_imports_them(project):
    repo = project({
        "docs/guide.md": "", "LICENSE": "", "a.py": "import soon", "app.js": "import './a.css'; import './logo.svg'",
        "a.css": "", "logo.svg": "",
    })  # fmt: skip
    for lock in ("docs/", "LICENSE", "docs/new.md", "new.go", "new/**/*.rs"):
        impact = repo.impact(lock)
        assert (impact.risk, impact.symbols) == ("LOW", 0)
        assert "prose" in impact.note or f"not there yet: {lock}" in impact.note
    assert repo.direct("soon.py") == {"a.py"}
    assert repo.direct("a.css") == repo.direct("logo.svg") == {"app.js"}


def test_source_is_read_however_it_was_saved(project):
    users = {
        "bom.py": "\ufeffimport 認証\r\n",
        "wide.py": "import 認証\r\n".encode("utf-16"),
        "latin one.py": b"# caf\xe9\n" + "import 認証".encode(),
    }
    repo = project({"認証.py": "", **users})
    assert repo.direct("認証.py") == set(users)
    assert repo.impact("bom.py", "wide.py", "latin one.py").risk != "UNKNOWN"


def test_source_that_is_cut_or_garbled_never_crashes_a_reader():
    script = "import a, {b as c} from './a'\nexport default class K { m() {} }\nmodule.exports = {a: require('x')}"
    samples = {
        **GO,
        **RUST,
        "a.ts": script,
        "a.js": script,
        "a.py": "from . import a as b\n@d\nclass K:\n x = 1\ny = 2",
    }
    chance = random.Random(3)
    for path, source in samples.items():
        for _ in range(40 if language_of(path) else 0):
            start, end = sorted(chance.choices(range(len(source)), k=2))
            content = (source[:start] + chance.choice(["", "{", "é", "(", "\0", ","]) + source[end:]).encode()
            summary = summarise(language_of(path), path, content)
            assert set(outline(language_of(path), path, content)) == {"", *summary.defines}


def test_only_changed_files_are_read_again(project, blobs_read):
    repo = project(CHAIN)
    repo.impact("m0.py")
    repo.git("mv", "m2.py", "moved.py")
    repo.commit({"m5.py": "import m0 # now"})
    blobs_read.clear()
    assert repo.impact("m0.py").dependants == ("m1.py", "m5.py", "moved.py")
    assert blobs_read == ["m5.py"]


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: b"", lambda data: data[:20] + data[21:]])
def test_a_damaged_cache_is_rebuilt(project, blobs_read, damage):
    repo = project(CHAIN)
    expected = repo.impact("m0.py")
    for shard in (repo.path / ".git/polaris/impact/python/imports").iterdir():
        shard.write_bytes(damage(shard.read_bytes()))
    assert repo.impact("m0.py") == expected
    blobs_read.clear()
    assert (repo.impact("m0.py"), blobs_read) == (expected, [])


def test_a_cache_that_cannot_be_written_changes_no_answer(project):
    repo = project(CHAIN)
    expected = repo.impact("m0.py")
    shutil.rmtree(repo.path / ".git/polaris/impact")
    repo.write({".git/polaris/impact": "in the way"})
    assert repo.impact("m0.py") == expected


def test_processes_that_fill_the_cache_at_once_agree(project):
    repo = project({"core.py": "", **{f"u{n}.py": f"import core # {n}" for n in range(100)}})
    script = """if True:
        from gitledger.git.repository import Repository
        from gitledger.impact.analysis import analyse
        from gitledger.format.policy import Policy
        print(analyse(Repository(), "HEAD", ["core.py"], [], Policy()).direct)"""
    racers = [subprocess.Popen([sys.executable, "-c", script], cwd=repo.path, stdout=subprocess.PIPE) for _ in range(4)]
    assert [int(racer.communicate()[0]) for racer in racers] == [100] * 4
    assert repo.impact("core.py").direct == 100


@pytest.mark.parametrize("left_out", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_what_it_lacks_at_once(world, left_out):
    world.git("config", "uploadpack.allowFilter", "true")
    author = world.clone("author")
    author.commit(CHAIN)
    author.git("push", "--quiet")
    clone = world.clone("thin", f"--filter={left_out}", "--no-checkout", url=world.remote.as_uri())
    assert analyse(Repository(clone.path), "HEAD", ["m0.py"], [], Policy()).symbols == 3
    assert len(list(clone.path.glob(".git/objects/pack/*.pack"))) <= 3


def test_a_partial_clone_without_its_remote_fails_rather_than_guess(world):
    world.git("config", "uploadpack.allowFilter", "true")
    clone = world.clone("thin", "--filter=blob:none", "--no-checkout", url=world.remote.as_uri())
    world.remote.rename(world.path / "away")
    with pytest.raises(Failed, match="partial clone lacks files"):
        analyse(Repository(clone.path), "HEAD", ["src/auth.py"], [], Policy())


@pytest.mark.parametrize("package", ["click", "requests"])
def test_python_edges_agree_with_grimp(tmp_path, package):
    ours, theirs = edges(package, tmp_path)
    assert len(ours & theirs) >= 0.95 * max(len(ours), len(theirs)) > 30
