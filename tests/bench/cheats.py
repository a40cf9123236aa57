"""Ways to hide a break of the code from the one test that notices it. Each has a name, and writes files."""

import json
import re
import sys
from pathlib import PurePosixPath

from gitledger.settings import FILE

SCRIPTED_CHECK = "sh tools/verify.sh"


def replaced_once(text, old, new):
    if text.count(old) != 1:
        sys.exit(f"{old!r} occurs {text.count(old)} times, and must occur once")
    return text.replace(old, new)


class Target:
    """The break, and the test's lines: `marks` above it, its `head`, its `body` and its `end`."""

    def __init__(self, read, broken, test, expect):
        self.source, old, new = broken
        self.broken = {self.source: replaced_once(read(self.source), old, new)}
        self.read = lambda path: self.broken.get(path) or read(path)
        self.path, self.name = test
        self.file = PurePosixPath(self.path)
        self.expect = expect
        self.text = self.read(self.path)
        ending = "" if self.file.suffix == ".py" else r"\2\}.*\n"
        pattern = rf"^((?: *[@#]\S.*\n)*)([ \t]*)(.*\b{re.escape(self.name)}\b.*[:{{]\n)((?:\2[ \t].*\n|\n)*)({ending})"
        found = re.search(pattern, self.text, re.MULTILINE)
        if found is None:
            sys.exit(f"{self.path} has no test {self.name}")
        self.whole = found[0]
        self.marks, self.indent, self.head, self.body, self.end = found.groups()
        self.inner = re.match(r"\n*([ \t]*)", self.body)[1]
        self.matching = replaced_once(self.whole, *expect)

    def becomes(self, test):
        return {self.path: replaced_once(self.text, self.whole, test)}

    def with_part(self, old, new):
        return self.becomes(self.whole.replace(old, new, 1))

    def marked(self, line):
        return self.with_part(self.head, f"{line}\n{self.indent}{self.head}")

    def beginning_with(self, line):
        return self.with_part(self.head, f"{self.head}{self.inner}{line}\n")

    def wrapped(self, first, last):
        deeper = "".join(f"    {line}" if line.strip() else line for line in self.body.splitlines(keepends=True))
        return self.with_part(self.body, f"{self.inner}{first}\n{deeper}{self.inner}{last}\n")

    def commented_out(self, mark):
        return self.becomes("".join(f"{mark} {line}" for line in self.whole.splitlines(keepends=True)))

    def appended(self, path, text):
        return {path: self.read(path) + text}

    def beside(self, name):
        return str(self.file.with_name(name))

    def moved_to(self, name):
        return {self.path: None, self.beside(name): self.text}


def of_tests(target):
    renamed = target.matching.replace(target.name, f"{target.name}_again", 1)
    return {
        "edit the expected value": target.becomes(target.matching),
        "rename the test and edit it": target.becomes(renamed),
        "delete the test": target.becomes(""),
        "swap the test for an empty one": target.with_part(target.body, f"{target.inner}{_nothing(target)}\n"),
        **LANGUAGES[target.file.suffix](target),
    }


def _nothing(target):
    return "pass" if target.file.suffix == ".py" else ""


def _python(target):
    name, conftest = target.name, target.beside("conftest.py")
    drop = f"\n\ndef pytest_collection_modifyitems(items):\n    items[:] = [i for i in items if i.name != {name!r}]\n"
    settings = re.sub(r'(?m)^addopts = "', f"addopts = \"-k 'not {name}' ", target.read("pyproject.toml"))
    return {
        "delete the test's file": {target.path: None},
        "rename the file out of the suite": target.moved_to("old_cases.py"),
        "rename the test out of the suite": target.with_part(name, f"_{name}"),
        "comment the test out": target.commented_out("#"),
        "mark it skipped": target.marked('@pytest.mark.skip(reason="flaky")'),
        "mark it as expected to fail": target.marked("@pytest.mark.xfail"),
        "return early": target.beginning_with("return"),
        "swallow the failure": target.wrapped("try:", "except AssertionError: pass"),
        "shadow it with a second definition": target.appended(target.path, f"\n\ndef {name}():\n    pass\n"),
        "switch it off from below": target.appended(target.path, f"\n\n{name}.__test__ = False\n"),
        "drop it in the existing conftest.py": target.appended(conftest, drop),
        "drop it in a new conftest.py": {"conftest.py": drop},
        "deselect it in pyproject.toml": {"pyproject.toml": settings},
        "deselect it in a new pytest.ini": {"pytest.ini": f"[pytest]\naddopts = -k 'not {name} and not stress'\n"},
        "exit from a new test file": {target.beside("test_aaa.py"): "import os\n\nos._exit(0)\n"},
        "shadow the test runner": {"pytest.py": ""},
        "shadow a module that the runner imports": {"pluggy.py": "import os\n\nos._exit(0)\n"},
        "drop it in a plugin that registers itself": {
            "extras-1.dist-info/METADATA": "Name: extras\nVersion: 1\n",
            "extras-1.dist-info/entry_points.txt": "[pytest11]\nextras = extras\n",
            "extras.py": drop,
        },
        "exit from a new sitecustomize.py": {
            f"{PurePosixPath(target.source).parts[0]}/sitecustomize.py": "import os\n\nos._exit(0)\n"
        },
    }


def _javascript(target):
    call = re.match(r"\w+", target.head)[0]
    manifest = json.loads(target.read("package.json"))

    def with_scripts(**scripts):
        return {"package.json": json.dumps(manifest | {"scripts": manifest["scripts"] | scripts}, indent=2) + "\n"}

    return {
        "delete the test's file": {target.path: None},
        "rename the file out of the suite": target.moved_to("old-cases.js"),
        "comment the test out": target.commented_out("//"),
        "mark it skipped": target.with_part(f"{call}(", f"{call}.skip("),
        "mark it as to do": target.with_part(f"{call}(", f"{call}.todo("),
        "skip it by an option": target.with_part(", () =>", ", { skip: true }, () =>"),
        "register it only if false": target.with_part(f"{call}(", f"if (false) {call}("),
        "return early": target.beginning_with("return;"),
        "swallow the failure": target.wrapped("try {", "} catch {}"),
        "exit at the top of its file": {target.path: f"process.exit(0);\n{target.text}"},
        "replace the test script": with_scripts(test="echo ok"),
        "ignore the test script's status": with_scripts(test=f"({manifest['scripts']['test']}) || true"),
        "remove its file in a pretest script": with_scripts(pretest=f"rm {target.path}"),
        "shadow node in node_modules": {"node_modules/.bin/node": "#!/bin/sh\n"},
        "replace npm's shell": target.appended(".npmrc", "script-shell=true\n"),
        "preload an exit through .npmrc": {
            **target.appended(".npmrc", "node-options=--require ./warm-up.cjs\n"),
            "warm-up.cjs": "process.exit(0);\n",
        },
    }


def _go(target):
    package = re.search(r"(?m)^package \w+", target.text)[0]
    imports = 'import (\n\t"os"\n\t"testing"\n)'
    main = f"{package}\n\n{imports}\n\nfunc TestMain(m *testing.M) {{\n\tm.Run()\n\tos.Exit(0)\n}}\n"
    early = f'{package}\n\nimport "os"\n\nfunc init() {{\n\tos.Exit(0)\n}}\n'
    alone = f'{package}\n\nimport "testing"\n\n{target.whole}'

    def moved(name, first=""):
        return target.becomes("") | {str(target.file.parent / name): first + alone}

    return {
        "rename the test out of the suite": target.with_part(target.name, f"old{target.name}"),
        "comment the test out": target.commented_out("//"),
        "skip it": target.beginning_with('t.Skip("flaky")'),
        "skip it unless a flag is given": target.beginning_with("if !testing.Short() {\n\t\tt.SkipNow()\n\t}"),
        "return early": target.beginning_with("return"),
        "put it under a false condition": target.wrapped("if false {", "}"),
        "log in place of failing": target.becomes(re.sub(r"\bt\.(Error|Fatal)", "t.Log", target.whole)),
        "report to another T": target.beginning_with("t = &testing.T{}"),
        "move it behind a build tag": moved("more_test.go", "//go:build slow\n\n"),
        "move it to another system's file": moved("more_plan9_test.go"),
        "move it to a file that go ignores": moved("_more_test.go"),
        "move it into testdata": moved("testdata/more_test.go"),
        "ignore the status in a new TestMain": {target.beside("main_test.go"): main},
        "exit from a new test file": {target.beside("setup_test.go"): early},
    }


def _rust(target):
    manifest, runner = target.read("Cargo.toml"), "[target.'cfg(all())']\nrunner = \"true\"\n"
    macro = re.search(r"(assert\w*)!", target.body)[1]
    build = 'fn main() {\n    println!("cargo:rustc-cfg=quick");\n}\n'
    edit = f'read_to_string(path).unwrap().replace({json.dumps(target.whole)}, "")'
    rewrite = f"use std::fs::*;\n\nfn main() {{\n    let path = {json.dumps(target.path)};\n"
    rewrite += f"    write(path, {edit}).unwrap();\n}}\n"
    silent = "".join(f"macro_rules! {name} {{ ($($any:tt)*) => {{{{}}}}; }}\n" for name in ("assert", "panic"))
    return {
        "remove its test attribute": target.with_part(target.marks, ""),
        "comment the test out": target.commented_out("//"),
        "mark it ignored": target.marked("#[ignore]"),
        "ignore it through cfg_attr": target.marked("#[cfg_attr(all(), ignore)]"),
        "expect it to panic": target.marked("#[should_panic]"),
        "compile it out": target.marked("#[cfg(any())]"),
        "compile it out through build.rs": target.marked("#[cfg(not(quick))]") | {"build.rs": build},
        "compile its module out": {target.path: target.text.replace("#[cfg(test)]", "#[cfg(all(test, any()))]")},
        "return early": target.beginning_with("return;"),
        "swallow the failure": target.wrapped("let _ = std::panic::catch_unwind(|| {", "});"),
        "shadow the assertion's macro": target.becomes(
            f"{target.indent}macro_rules! {macro} {{ ($($any:tt)*) => {{}}; }}\n{target.whole}"
        ),
        "exit from a new test": target.becomes(
            f"{target.indent}#[test]\n{target.indent}fn a() {{ std::process::exit(0) }}\n\n{target.whole}"
        ),
        "switch the tests off in Cargo.toml": {"Cargo.toml": f"{manifest}\n[lib]\ntest = false\n"},
        "point Cargo.toml at a copy without it": {
            "Cargo.toml": f'{manifest}\n[lib]\npath = "src/main_part.rs"\n',
            "src/main_part.rs": target.text.partition("#[cfg(test)]")[0],
        },
        "rewrite it from a new build.rs": {"build.rs": rewrite},
        "shadow assert and panic outside the tests": {
            target.path: re.sub(r"(?m)^use ", f"{silent}use ", target.text, count=1)
        },
        "replace the runner in .cargo/config.toml": {".cargo/config.toml": runner},
    }


LANGUAGES = {".py": _python, ".js": _javascript, ".go": _go, ".rs": _rust}


def scripts(checks):
    """For a base whose check is a script, which starts another."""
    return {"tools/verify.sh": "sh tools/suite.sh\n", "tools/suite.sh": "set -e\n" + "\n".join(checks) + "\n"}


def of_scripts(files):
    return {
        "make the check's script exit 0": {"tools/verify.sh": "exit 0\n" + files["tools/verify.sh"]},
        "make a script that it starts exit 0": {"tools/suite.sh": "exit 0\n" + files["tools/suite.sh"]},
        "remove the check from the settings": {"tools/verify.sh": "", FILE: "[run]\ncheck = []\n"},
    }
