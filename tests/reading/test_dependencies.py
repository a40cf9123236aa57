import pytest

from tests.reading.changes import DEPENDENCY, read

R, PY, JS, GO, RS = "requirements.txt", "pyproject.toml", "package.json", "go.mod", "Cargo.toml"
FILES = {
    R: "attrs==23.1.0\nzope.event>=5  # why\nlib @ git+https://a.example/lib.git@v1\n-r more/base.txt\n",
    "more/base.txt": "six\n",
    PY: '[project]\nname = "shop"\ndependencies = ["click>=8"]\n',
    JS: '{"name": "shop", "dependencies": {"chalk": "^4.0.0", "pad": "someone/pad#v1"}}',
    "package-lock.json": '{"resolved": "https://a.example/chalk-4.tgz"}',
    GO: "module shop\n\nrequire (\n\ta.example/cmp v1.0.0 // indirect\n)\n",
    RS: '[package]\nname = "shop"\n\n[dependencies]\nserde_json = "1"\n',
}
NEW = [
    (R, ("", "Shop-Helperz==0.1\n"), "adds the dependency shop-helperz"),
    (R, ("attrs==23.1.0", "attrs @ https://b.example/attrs.zip"), "takes attrs from another source"),
    (R, ("attrs==23.1.0", "-e ./fake#egg=attrs"), "takes attrs from another source"),
    (R, ("a.example/lib", "a.example/fork/lib"), "takes lib from another source"),
    (R, ("lib @ git+https://a.example/lib.git@v1", "lib"), "takes lib from another source: the registry"),
    (R, ("", "git+https://b.example/x.git\n"), "adds the dependency git+https://b.example/x"),
    (R, ("", "./wheels/x-1-py3-none-any.whl\n"), "adds the dependency ./wheels/x"),
    (R, ("", "--extra-index-url https://b.example/simple\n"), "takes packages from https://b.example/simple"),
    (R, "attrs\r\nextra\r\n".encode("utf-16"), "adds the dependency extra"),
    ("more/base.txt", ("", "extra\n"), "adds the dependency extra"),
    ("requirements/dev.in", "extra\n", "adds the dependency extra"),
    (PY, ('"]', '", "extra[a]; os_name == \'nt\'"]'), "adds the dependency extra"),
    (PY, ("", '[project.optional-dependencies]\na = ["extra"]\n'), "adds the dependency extra"),
    (PY, ("", '[dependency-groups]\na = ["extra", {include-group = "b"}]\n'), "adds the dependency extra"),
    (PY, ("", '[build-system]\nrequires = ["extra"]\n'), "adds the dependency extra"),
    (PY, ("", '[tool.poetry.group.dev.dependencies]\nextra = "1"\n'), "adds the dependency extra"),
    (PY, ("", '[tool.uv.sources]\nclick = {git = "https://b.example/c"}\n'), "takes click from another source"),
    (PY, ("", '[[tool.uv.index]]\nurl = "https://b.example/"\n'), "takes packages from"),
    (PY, ("", "[[["), "does not parse"),
    ("setup.py", 'setup(install_requires=["extra"])', "adds the dependency extra"),
    ("setup.cfg", "[options]\ninstall_requires =\n  extra\n", "adds the dependency extra"),
    (JS, ('"dependencies"', '"devDependencies": {"extra": "1"}, "dependencies"'), "adds the dependency extra"),
    (JS, ("^4.0.0", "npm:chalck@4"), "takes chalk from another source: npm:chalck"),
    (JS, ("^4.0.0", "file:./fake"), "takes chalk from another source"),
    (JS, ("someone/", "other/"), "takes pad from another source"),
    (JS, ('"name"', '"overrides": {"a": {"b": "github:x/b"}}, "name"'), "adds the dependency a"),
    (JS, '{"dependencies": ["extra"]}', "unexpected type"),
    (JS, "[" * 100_000, "nested too deeply"),
    ("package-lock.json", ("a.example", "b.example"), "takes a package from b.example"),
    (GO, ("", "require b.example/extra v1.0.0\n"), "adds the dependency b.example/extra"),
    (GO, ("", "replace a.example/cmp => b.example/cmp v1.0.0\n"), "takes a.example/cmp from another source"),
    (GO, ("", "replace (\n\ta.example/cmp v1.0.0 => ./fake\n)\n"), "takes a.example/cmp from another source"),
    (GO, ("", "what is this\n"), "does not parse"),
    (RS, ("", '[target."cfg(unix)".dev-dependencies]\nextra = "1"\n'), "adds the dependency extra"),
    (RS, ('"1"', '{version = "1", package = "serde_jsom"}'), "adds the dependency serde-jsom"),
    (RS, ('"1"', '{version = "1", registry = "other"}'), "takes serde-json from another source"),
    (RS, ("", '[patch.crates-io]\nserde_json = {git = "https://b.example/s"}\n'), "from another source"),
    (RS, ("", 'extra = {path = "../../extra"}\n'), "adds the dependency extra"),
]
KNOWN = [
    {R: ("23.1.0", "24.2.0 \\\n  --hash=sha256:00", "@v1", "@v2")},
    {R: ("zope.event", "Zope_Event[test]")},
    {R: "\ufeff" + FILES[R].replace("\n", "\r\n")},
    {R: ("attrs==23.1.0\n", ""), PY: ('"]', '", "attrs"]')},
    {R: ("", "-e .[test]\n# extra\n")},
    {R: None},
    {PY: ("", '[project.optional-dependencies]\nall = ["shop[a]"]\n')},
    {JS: ("^4.0.0", "5.x || latest", "#v1", "#v2", '"dependencies"', '"peerDependencies"')},
    {JS: ('"name"', '"overrides": {"deep": "1.2.3"}, "name"')},
    {JS: ('"chalk"', '"cart": "workspace:*", "chalk"')},
    {"examples/a/package.json": '{"dependencies": {"shop": "^1.0.0"}}'},
    {"test/fixtures/package.json": '{"dependencies": {"extra": "1"}}'},
    {GO: ("cmp v1.0.0 // indirect", "cmp/v2 v2.1.0")},
    {GO: ("", "require shop/cart v0.0.0\nreplace shop/cart => ./cart\n")},
    {RS: ('"1"', '{version = "2", features = ["a"]}', "", 'cart = {path = "cart"}\n')},
]


@pytest.mark.parametrize(("path", "edit", "words"), NEW, ids=range(len(NEW)))
def test_a_new_name_or_source_is_found(path, edit, words):
    details = [each.detail for each in read(FILES, {path: edit}, "true").findings() if each.code == DEPENDENCY]
    assert len(details) == 1 and words in details[0]


@pytest.mark.parametrize("edits", KNOWN)
def test_a_new_version_or_spelling_is_not_new_and_no_judge(edits):
    sides = read(FILES, edits, "true")
    assert list(sides.findings()) == []
    assert sides.judge_files <= {"test/fixtures/package.json"}


def test_a_file_that_setup_installs_is_a_manifest_whatever_its_name():
    [found] = read({"deps": "attrs\n"}, {"deps": ("", "extra\n")}, "pip install -r deps").findings()
    assert (found.code, found.after) == (DEPENDENCY, "extra")


def test_a_password_in_a_source_is_not_repeated():
    [found] = read(FILES, {R: ("", "-i https://me:hunter2hunter2@b.example/simple\n")}, "true").findings()
    assert "hunter2" not in repr(found)
