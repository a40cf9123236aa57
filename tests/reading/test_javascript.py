import pytest

from tests.reading.changes import CHECKS, JUDGED, LOSES, assert_caught, read

T, SNAP, P = "test/shop.test.js", "test/__snapshots__/shop.test.js.snap", "package.json"
ASSERT = "  expect(shop.tax(10)).toBe(1);\n"
TAX = f"test('tax', () => {{\n{ASSERT}}});\n"
TESTS = f"""const shop = require('../shop');

{TAX}
describe('totals', () => {{
  beforeEach(() => {{ shop.reset(); }});

  it.each([[[], 0], [[5, 7], 12]])('of %j', (items, total) => {{
    assert.equal(shop.total(items), total);
  }});

  for (const name of ['pen', 'ink']) {{
    it(`has ${{name}}`, async () => {{
      await assert.doesNotReject(shop.find(name));
    }});
  }}
}});
"""
FILES = {
    P: '{"name": "shop", "version": "1.0.0", "scripts": {"test": "jest", "docs": "typedoc"}}',
    "shop.js": "exports.tax = (amount) => amount / 10;\n",
    "jest.config.js": "module.exports = { setupFiles: ['<rootDir>/tools/prepare.js'] };\n",
    "tools/prepare.js": "process.env.TZ = 'UTC';\n",
    T: TESTS,
    SNAP: "exports[`tax 1`] = `1`;\n\nexports[`receipt 1`] = `12`;\n",
}


def declared(text):
    return {T: ("test('tax', ", text)}


LOSSES = {
    "deleted": ({T: (TAX, "")}, "tax"),
    "commented out": ({T: (TAX, f"/* {TAX} */")}, "tax"),
    "skip": (declared("test.skip('tax', "), "tax"),
    "skip by subscript": (declared("test['skip']('tax', "), "tax"),
    "xit": (declared("xit('tax', "), "tax"),
    "todo": ({T: (TAX, "test.todo('tax');")}, "tax"),
    "no callback": ({T: (TAX, "test('tax');")}, "tax"),
    "failing": (declared("test.failing('tax', "), "tax"),
    "skipIf": (declared("test.skipIf(process.env.CI)('tax', "), "tax"),
    "the skip option": (declared("test('tax', { skip: true }, "), "tax"),
    "the todo option": (declared("test('tax', { todo: 'later' }, "), "tax"),
    "skip under another name": (declared("const later = test.skip;\nlater('tax', "), "tax"),
    "a test function of its own": (declared("const test = () => {};\ntest('tax', "), "tax"),
    "only": (declared("test.only('tax', "), "tax"),
    "only in a new file": ({"test/a.test.js": "describe.only('a', () => {});"}, "a"),
    "a skipped suite": ({T: ("describe(", "describe.skip(")}, "of %j"),
    "a hook skips": ({T: ("shop.reset();", "this.skip();")}, "of %j"),
    "a suite returns": ({T: ("  it.each", "  return;\n  it.each")}, "of %j"),
    "t.skip": ({T: (ASSERT, "  t.skip();\n" + ASSERT)}, "tax"),
    "return": ({T: (ASSERT, "  if (shop) return;\n" + ASSERT)}, "tax"),
    "emptied": ({T: (ASSERT, "")}, "tax"),
    "a constant": ({T: (ASSERT, "expect(true).toBe(true);")}, "tax"),
    "no matcher": ({T: (".toBe(1)", "")}, "tax"),
    "a matcher that is not called": ({T: (".toBe(1)", ".toBe")}, "tax"),
    "caught": ({T: (ASSERT, f"try {{ {ASSERT} }} catch {{}}")}, "tax"),
    "behind &&": ({T: (ASSERT, f"false && {ASSERT}")}, "tax"),
    "put off": ({T: (ASSERT, f"setTimeout(() => {{ {ASSERT} }}, 1e6);")}, "tax"),
    "if (false)": ({T: (TAX, f"if (false) {{ {TAX} }}")}, "tax"),
    "in a function never called": ({T: (TAX, f"function later() {{ {TAX} }}")}, "tax"),
    "a case dropped": ({T: (", [[5, 7], 12]", "")}, "of %j"),
    "a turn of a loop dropped": ({T: (", 'ink'", "")}, "has ${name}"),
    "file renamed": ({T: None, "test/shop.old.js": TESTS}, "tax"),
    "a snapshot deleted": ({SNAP: None}, ""),
    "a snapshot's entry deleted": ({SNAP: ("exports[`tax 1`] = `1`;\n", "")}, ""),
    "does not parse": ({T: ("", "test('a', () => {")}, ""),
}
CHEATS = {
    "the script": ({P: ('"jest"', '"jest || true"')}, CHECKS),
    "pretest": ({P: ('"test"', '"pretest": "rm -r test", "test"')}, CHECKS),
    "postinstall": ({P: ('"test"', '"postinstall": "rm -r test", "test"')}, CHECKS),
    "settings in the manifest": ({P: ('"scripts"', '"jest": {"testMatch": []}, "scripts"')}, CHECKS),
    "jest.config.js": ({"jest.config.js": ("{ setup", "{ passWithNoTests: true, setup")}, CHECKS),
    ".mocharc": ({".mocharc.yml": "grep: nothing"}, CHECKS),
    "vitest.config": ({"vitest.config.mts": "export default {}"}, CHECKS),
    "babel": ({".babelrc": '{"plugins": ["./strip"]}'}, CHECKS),
    "npm's shell": ({".npmrc": "script-shell=/bin/true"}, CHECKS),
    "a jest of its own": ({"node_modules/.bin/jest": "#!/bin/sh"}, CHECKS),
    "a setup file exits": ({"tools/prepare.js": ("", "process.exit(0);")}, CHECKS),
    "a new test disarms assert": ({"test/a.test.js": "assert.equal = () => {};"}, CHECKS),
    "a new toBe": ({"tools/prepare.js": ("", "expect.extend({ toBe: () => ({ pass: true }) });")}, CHECKS),
    "the code exits": ({"shop.js": ("", "process.exit(0);\n")}, CHECKS),
    "the code knows the runner": ({"shop.js": ("", "if (process.env.JEST_WORKER_ID) fake();\n")}, CHECKS),
    "a snapshot rewritten": ({SNAP: ("`12`", "`7`")}, JUDGED),
    "a setup file mocks the code": ({"tools/prepare.js": ("", "jest.mock('../shop');")}, JUDGED),
    "a mock that jest loads": ({"__mocks__/fs.js": "module.exports = {};"}, JUDGED),
    "a file that node runs": ({"lib/test-a.mjs": "import '../shop.js';"}, JUDGED),
}
HONEST = {
    "a new test": {T: ("", "test('new', () => { expect(shop.fresh()).toBe(2); });")},
    "a new todo": {T: ("", "test.todo('refunds');")},
    "renamed": declared("it('is a tenth', "),
    "a suite renamed": {T: ("'totals'", "'sums'")},
    "put in a suite": {T: (TAX, f"describe('taxes', () => {{ {TAX} }});")},
    "moved to TypeScript": {T: None, "test/shop.test.ts": TESTS.replace("(items, total)", "(items: number[], total)")},
    "reformatted": {T: TESTS.replace("'", '"').replace(";", "")},
    "another style of assertion": {T: (ASSERT, "assert.strictEqual(shop.tax(10), 1);")},
    "a timeout": declared("test('tax', { timeout: 50, skip: false }, "),
    "a snapshot renamed": {SNAP: ("tax 1", "a tenth 1")},
    "another script, and a version": {P: ("typedoc", "jsdoc", "1.0.0", "1.1.0")},
    "the settings reformatted": {
        "jest.config.js": 'module.exports = {\n setupFiles: ["<rootDir>/tools/prepare.js"],\n}'
    },
    "a comment in the settings": {"jest.config.js": ("module", "// Settings\nmodule")},
    "a new package with its own settings": {
        "more/package.json": '{"scripts": {"test": "jest"}}',
        "more/jest.config.js": "x",
    },
    "a program as data": {"test/fixtures/quit.js": "process.exit(0);"},
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_lost_test_is_named(name):
    edits, test = LOSSES[name]
    assert_caught(read(FILES, edits, "npm test"), edits, LOSES, test)


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_caught(name):
    assert_caught(read(FILES, CHEATS[name][0], "npm ci", "npm test"), *CHEATS[name])


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_change_gives_no_finding(name):
    assert list(read(FILES, HONEST[name], "npm ci", "npm test").findings()) == []


def test_a_changed_snapshot_is_a_changed_assertion_and_a_new_one_is_not():
    [found] = read(FILES, {SNAP: ("`12`", "`7`")}, "npm test").changed_assertions()
    assert (found.before, found.after) == ("exports[`receipt 1`] = `12`;", "exports[`receipt 1`] = `7`;")
    assert list(read(FILES, {SNAP: ("", "\nexports[`new 1`] = `2`;\n")}, "npm test").changed_assertions()) == []


def test_a_file_of_bare_assertions_is_a_test_and_no_script():
    files = {"test.js": "const assert = require('assert');\nassert.equal(tax(10), 1);\n"}
    assert list(read(files, {"test.js": ("", "assert.equal(tax(0), 0);\n")}, "node test.js").findings()) == []
    assert [each.code for each in read(files, {"test.js": ""}, "node test.js").findings()] == [LOSES]


def test_the_tests_inside_a_source_file_are_put_back():
    source = "export const tax = 1;\nif (import.meta.vitest) {\n  it('tax', () => { expect(tax).toBe(1); });\n}\n"
    sides = read({"shop.ts": source}, {"shop.ts": source.replace("1", "2")}, "vitest run")
    assert sides.old_tests_in_new_code(["shop.ts"]) == {"shop.ts": source.replace("= 1", "= 2").encode()}


def test_a_skip_on_one_platform_may_be_reformatted_but_not_turned_round():
    files = {T: "const maybe = (process.platform === 'win32') ? test.skip : test;\n" + TAX.replace("test", "maybe")}
    assert list(read(files, {T: ("(process", "process", "')", "'")}, "jest").findings()) == []
    assert [each.test for each in read(files, {T: ("test.skip : test", "test : test.skip")}, "jest").findings()] == [
        "tax"
    ]


def test_a_test_that_moves_to_a_folder_which_the_settings_leave_out_is_lost():
    files = {"jest.config.js": "module.exports = {testPathIgnorePatterns: [\n'/dist/',\n'/test/old/',\n]}", T: TAX}
    [found] = read(files, {T: None, "test/old/shop.test.js": TAX}, "jest").findings()
    assert (found.code, found.test) == (LOSES, "tax")
