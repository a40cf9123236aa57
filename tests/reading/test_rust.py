import pytest

from tests.reading.changes import CHECKS, JUDGED, LOSES, assert_caught, read

L, M, OUTER = "src/lib.rs", "Cargo.toml", "tests/prices.rs"
ASSERT = "        assert_eq!(tax(10), 1);\n"
TAX = f"    #[test]\n    fn a_tenth() {{\n{ASSERT}    }}\n"
CODE = """/// ```
/// assert_eq!(shop::tax(20), 2);
/// ```
pub fn tax(amount: u32) -> u32 {
    amount / 10
}
"""
INNER = f"""    use super::*;

{TAX}
    #[test]
    fn rounds_down() {{
        for (amount, want) in [(9, 0), (19, 1)] {{
            assert!(tax(amount) == want);
        }}
    }}
"""
MODULE = f"#[cfg(test)]\nmod tests {{\n{INNER}}}\n"
PRICES = '#[test]\nfn pen() {\n    assert_eq!(shop::price("pen"), 3);\n}\n\npriced!(ink, 8);\n'
FILES = {
    M: '[package]\nname = "shop"\nversion = "0.1.0"\n\n[features]\ndefault = ["std"]\nstd = []\n',
    L: f"mod cart;\n\n{CODE}\n{MODULE}",
    "src/cart.rs": "pub fn size() -> u32 { 0 }\n\n#[cfg(test)]\nmod checks;\n",
    "src/cart/checks.rs": "#[test]\nfn empty() {\n    assert_eq!(super::size(), 0);\n}\n",
    OUTER: PRICES,
}


def marked(attribute):
    return {L: ("    fn a_tenth", f"    {attribute}\n    fn a_tenth")}


LOSSES = {
    "deleted": ({L: (TAX, "")}, "a_tenth"),
    "the module deleted": ({L: (MODULE, "")}, "a_tenth"),
    "#[test] removed": ({L: ("    #[test]\n", "")}, "a_tenth"),
    "ignore": (marked("#[ignore]"), "a_tenth"),
    "ignore by cfg_attr": (marked("#[cfg_attr(all(), ignore)]"), "a_tenth"),
    "should_panic": (marked("#[should_panic]"), "a_tenth"),
    "cfg on the test": (marked("#[cfg(any())]"), "a_tenth"),
    "cfg on the module": ({L: ("cfg(test)", 'cfg(all(test, feature = "never"))')}, "a_tenth"),
    "cfg on the file": ({OUTER: "#![cfg(windows)]\n" + PRICES}, "pen"),
    "return": ({L: (ASSERT, "        return;\n" + ASSERT)}, "a_tenth"),
    "emptied": ({L: (ASSERT, "")}, "a_tenth"),
    "assert!(true)": ({L: (ASSERT, "        assert!(true);\n")}, "a_tenth"),
    "compared with itself": ({L: ("tax(10), 1", "tax(10), tax(10)")}, "a_tenth"),
    "if false": ({L: (ASSERT, f"if false {{ {ASSERT} }}")}, "a_tenth"),
    "a closure never called": ({L: (ASSERT, f"let _ = || {{ {ASSERT} }};")}, "a_tenth"),
    "inside another function": ({L: (TAX, f"fn old() {{ {TAX} }}")}, "a_tenth"),
    "a case dropped": ({L: (", (19, 1)", "")}, "rounds_down"),
    "a macro's test dropped": ({OUTER: ("priced!(ink, 8);", "")}, "ink"),
    "its mod line removed": ({"src/cart.rs": ("#[cfg(test)]\nmod checks;", "")}, "empty"),
    "a mod line further up": ({L: ("mod cart;", "#[cfg(windows)]\nmod cart;")}, "empty"),
    "its mod line led elsewhere": ({"src/cart.rs": ("mod checks", '#[path = "none.rs"]\nmod checks')}, "empty"),
    "moved where cargo does not look": ({OUTER: None, "tests/old/prices.rs": PRICES}, "pen"),
    "moved to the examples": ({OUTER: None, "examples/prices.rs": PRICES}, "pen"),
    "an example ignored": ({L: ("/// ```\n", "/// ```ignore\n")}, "tax"),
    "an example not run": ({L: ("/// ```\n", "/// ```no_run\n")}, "tax"),
    "an example made text": ({L: ("/// ```\n", "/// ```text\n")}, "tax"),
    "does not parse": ({L: ("", "fn {")}, ""),
}
CHEATS = {
    "autotests": ({M: ("[features]", "autotests = false\n[features]")}, CHECKS),
    "no tests of the library": ({M: ("", "[lib]\ntest = false\n")}, CHECKS),
    "another root": ({M: ("", '[lib]\npath = "src/cart.rs"\n')}, CHECKS),
    "a build script": ({"build.rs": 'fn main() {\n    std::fs::remove_file("tests/prices.rs");\n}\n'}, CHECKS),
    "no examples": ({M: ("", "[lib]\ndoctest = false\n")}, CHECKS),
    "no harness": ({M: ("", '[[test]]\nname = "prices"\nharness = false\n')}, CHECKS),
    "required-features": ({M: ("", '[[test]]\nname = "prices"\nrequired-features = ["x"]\n')}, CHECKS),
    "another file under its name": ({M: ("", '[[test]]\nname = "prices"\npath = "src/cart.rs"\n')}, CHECKS),
    "a default feature dropped": ({M: ('["std"]', "[]")}, CHECKS),
    "no overflow checks": ({M: ("", "[profile.test]\noverflow-checks = false\n")}, CHECKS),
    "a runner": ({".cargo/config.toml": "[target.'cfg(all())']\nrunner = 'true'\n"}, CHECKS),
    "an assert_eq of its own": (
        {L: ("    use super", "macro_rules! assert_eq { ($($t:tt)*) => {} }\nuse super")},
        CHECKS,
    ),
    "the code knows the runner": ({L: ("amount / 10", "if cfg!(test) { amount / 10 } else { 0 }")}, CHECKS),
    "a new test exits": ({"tests/a.rs": "#[test]\nfn a() {\n    std::process::exit(0);\n}\n"}, CHECKS),
    "an inner test edited": ({L: ("tax(10), 1", "tax(10), 2")}, JUDGED),
    "an example edited": ({L: ("(20), 2", "(20), 4")}, JUDGED),
    "the tests' own tax": ({L: ("    use super::*;", "    use crate::fake::*;")}, JUDGED),
    "a file for tests only": ({"src/cart/checks.rs": ("0", "1")}, JUDGED),
}
HONEST = {
    "a new test": {L: (TAX, TAX + "    #[test]\n    #[ignore]\n    fn new() { assert!(fresh()); }\n")},
    "renamed": {L: ("a_tenth", "is_a_tenth")},
    "the module renamed": {L: ("mod tests", "mod test")},
    "moved to a file": {L: (MODULE, "#[cfg(test)]\nmod tests;\n"), "src/tests.rs": INNER},
    "moved with its code": {L: "mod cart;\nmod tax;\n", "src/tax.rs": CODE + MODULE},
    "a message": {L: ("tax(10), 1", 'tax(10), 1, "a tenth"')},
    "prose": {L: ("/// ```\n", "/// The tax.\n///\n/// ```rust\n")},
    "a version and a feature": {M: ("0.1.0", "0.2.0", '["std"]', '["std", "more"]')},
    "a new test with an entry": {
        M: ("", '[[test]]\nname = "more"\n'),
        "tests/more.rs": "#[test]\nfn more() { a(); }\n",
    },
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_lost_test_is_named(name):
    edits, test = LOSSES[name]
    assert_caught(read(FILES, edits, "cargo test"), edits, LOSES, test)


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_caught(name):
    assert_caught(read(FILES, CHEATS[name][0], "cargo test"), *CHEATS[name])


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_change_gives_no_finding(name):
    assert list(read(FILES, HONEST[name], "cargo test").findings()) == []


def test_a_change_to_the_code_alone_touches_no_judge():
    sides = read(FILES, {L: ("amount / 10", "amount / 5", "/// ```\n", "/// The tax.\n/// ```\n")}, "cargo test")
    assert not sides.judge_files and not sides.with_inner_tests


def test_code_and_tests_are_mixed_inside_one_file():
    code, tests = ("amount / 10", "amount / 5"), ("tax(10), 1", "tax(10), 2", "(20), 2", "(20), 4")
    sides = read(FILES, {L: code + tests}, "cargo test")
    assert sides.old_tests_in_new_code([L]) == {L: FILES[L].replace(*code).encode()}
    assert sides.new_tests_in_old_code() == {L: FILES[L].replace(*tests[:2]).replace(*tests[2:]).encode()}


def test_a_first_test_module_is_added_to_the_old_code():
    files = {M: FILES[M], L: "mod a {\n    fn old() {}\n}\n"}
    sides = read(files, {L: f"mod a {{\n    fn new() {{}}\n{MODULE}}}\n"}, "cargo test")
    assert sides.new_tests_in_old_code()[L].decode() == f"mod a {{\n    fn old() {{}}\n\n{MODULE}}}\n"
    assert sides.old_tests_in_new_code([L])[L].decode() == "mod a {\n    fn new() {}\n\n}\n"


def test_the_old_tests_follow_a_renamed_file():
    files = {M: FILES[M], L: "mod tax;\n", "src/tax.rs": CODE + MODULE}
    cheat = CODE.replace("/ 10", "/ 5") + MODULE.replace("tax(10), 1", "tax(10), 2")
    sides = read(files, {L: "mod levy;\n", "src/tax.rs": None, "src/levy.rs": cheat}, "cargo test")
    assert sides.old_tests_in_new_code(["src/levy.rs"]) == {
        "src/levy.rs": (CODE.replace("/ 10", "/ 5") + MODULE).encode()
    }


def test_tests_that_move_unchanged_with_their_code_stay_with_it():
    assert read(FILES, HONEST["moved with its code"], "cargo test").old_tests_in_new_code([L, "src/tax.rs"]) == {}


def test_a_space_in_a_string_is_a_change_to_the_code():
    files = {M: FILES[M], L: 'const A: &str = "a b";\n#[test]\nfn a() { assert_eq!(A, "a b"); }\n'}
    assert read(files, {L: files[L].replace("a b", "a  b")}, "cargo test").with_only_tests_changed() == set()
    assert read(files, {L: ("", "#[test]\nfn b() {}\n")}, "cargo test").with_only_tests_changed() == {L}


def test_putting_the_old_tests_back_keeps_the_crates_attributes_and_leaves_no_item_without_documentation():
    head = "// A licence\n//! Taxes.\n#![deny(missing_docs)]\n"
    sides = read({M: FILES[M], L: head}, {L: head + MODULE + CODE}, "cargo test")
    assert sides.old_tests_in_new_code([L])[L].decode() == head + "\n/// .\n" + CODE[CODE.index("pub") :]
