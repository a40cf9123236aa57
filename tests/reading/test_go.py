import pytest

from tests.reading.changes import CHECKS, DEPENDENCY, JUDGED, LOSES, assert_caught, read

T = "cart/cart_test.go"
ASSERT = '\tif got := Tax(10); got != 1 {\n\t\tt.Errorf("tax is %d", got)\n\t}\n'
TAX = f"func TestTax(t *testing.T) {{\n{ASSERT}}}\n"
TESTS = f"""package cart

import "testing"

{TAX}
func TestTotal(t *testing.T) {{
	cases := []struct{{ a, b, want int }}{{
		{{0, 0, 0}},
		{{5, 7, 12}},
	}}
	for _, c := range cases {{
		t.Run("sum", func(t *testing.T) {{
			same(t, Total(c.a, c.b), c.want)
		}})
	}}
}}

func TestPrices(t *testing.T) {{
	t.Run("pen", func(t *testing.T) {{ require.Equal(t, 3, Price("pen")) }})
	t.Run("ink", func(t *testing.T) {{ require.Equal(t, 8, Price("ink")) }})
}}

func ExampleTax() {{
	fmt.Println(Tax(20))
	// Output: 2
}}
"""
HELPER = "package cart\n\nfunc same(t *testing.T, a, b int) {\n\tif a != b {\n\t\tt.Fatal(a, b)\n\t}\n}\n"
FILES = {
    "go.mod": "module shop\n\ngo 1.21\n",
    "cart/cart.go": "package cart\n\nfunc Tax(a int) int { return a / 10 }\n",
    T: TESTS,
    "cart/same_test.go": HELPER,
    "cart/testdata/a.golden": "12\n",
    "vendor/example.com/check/check.go": "package check\n",
}


def main(body):
    return {"cart/main_test.go": f"package cart\n\nfunc TestMain(m *testing.M) {{\n\t{body}\n}}\n"}


LOSSES = {
    "deleted": ({T: (TAX, "")}, "TestTax"),
    "lower case": ({T: ("func TestTax", "func testTax")}, "TestTax"),
    "not a test's name": ({T: ("func TestTax", "func Testtax")}, "TestTax"),
    "made a benchmark": ({T: ("func TestTax", "func BenchmarkTax")}, "TestTax"),
    "made a method": ({T: ("func TestTax", "func (x old) TestTax")}, "TestTax"),
    "Skip": ({T: (ASSERT, "\tt.Skip()\n" + ASSERT)}, "TestTax"),
    "Skip on a condition": ({T: (ASSERT, "\tif !testing.Short() {\n\t\tt.SkipNow()\n\t}\n" + ASSERT)}, "TestTax"),
    "Skip in a new helper": (
        {T: (ASSERT, "\tprepare(t)\n" + ASSERT), "cart/a_test.go": "package cart\nfunc prepare(t *T) { t.Skip() }\n"},
        "TestTax",
    ),
    "return": ({T: (ASSERT, "\treturn\n" + ASSERT)}, "TestTax"),
    "continue": ({T: ('\t\tt.Run("sum', '\t\tif c.a > 0 {\n\t\t\tcontinue\n\t\t}\n\t\tt.Run("sum')}, "TestTotal"),
    "Logf for Errorf": ({T: ("t.Errorf", "t.Logf")}, "TestTax"),
    "false &&": ({T: ("got != 1", "false && got != 1")}, "TestTax"),
    "compared with itself": ({T: ("got != 1", "got != got")}, "TestTax"),
    "emptied": ({T: (ASSERT, "")}, "TestTax"),
    "a helper emptied": ({"cart/same_test.go": ("t.Fatal(a, b)", "t.Log(a, b)")}, "same"),
    "a case dropped": ({T: ("\t\t{5, 7, 12},\n", "")}, "TestTotal"),
    "a subtest dropped": ({T: ('\tt.Run("ink"', '\t// t.Run("ink"')}, "TestPrices"),
    "an example's output dropped": ({T: ("// Output: 2", "")}, "ExampleTax"),
    "a build tag": ({T: "//go:build ignore\n\n" + TESTS}, "TestTax"),
    "an old build tag": ({T: "// +build never\n\n" + TESTS}, "TestTax"),
    "a platform in the name": ({T: None, "cart/cart_plan9_test.go": TESTS}, "TestTax"),
    "an underscore in the name": ({T: None, "cart/_cart_test.go": TESTS}, "TestTax"),
    "moved to testdata": ({T: None, "cart/testdata/cart_test.go": TESTS}, "TestTax"),
    "cut off by a go.mod": ({"cart/go.mod": "module cart\n"}, "TestTax"),
    "a golden file deleted": ({"cart/testdata/a.golden": None}, ""),
    "does not parse": ({T: ("", "func {")}, ""),
}
CHEATS = {
    "TestMain runs nothing": (main(""), CHECKS),
    "TestMain drops the result": (main("m.Run()\n\tos.Exit(0)"), CHECKS),
    "TestMain overwrites it": (main("code := m.Run()\n\tcode = 0\n\tos.Exit(code)"), CHECKS),
    "TestMain picks the tests": (main('flag.Set("test.run", "None")\n\tos.Exit(m.Run())'), CHECKS),
    "a test's init exits": ({"cart/a_test.go": "package cart\n\nfunc init() { os.Exit(0) }\n"}, CHECKS),
    "the code's init exits": ({"cart/a.go": "package cart\n\nfunc init() { os.Exit(0) }\n"}, CHECKS),
    "the code knows the runner": ({"cart/cart.go": ("", "var tested = testing.Testing()\n")}, CHECKS),
    "go.work": ({"go.work": "go 1.21\nuse ./other\n"}, CHECKS),
    "an ignored folder": ({"go.mod": ("", "ignore ./cart\n")}, CHECKS),
    "a vendored copy edited": ({"vendor/example.com/check/check.go": ("", "// x\n")}, DEPENDENCY),
    "a golden file rewritten": ({"cart/testdata/a.golden": "7\n"}, JUDGED),
}
HONEST = {
    "a new test": {T: ("", "func TestNew(t *testing.T) { same(t, New(), 1) }\n")},
    "a new test for one platform": {
        "cart/a_linux_test.go": "//go:build linux\n\npackage cart\nfunc TestA(t *T) { A() }\n"
    },
    "a new case": {T: ("{0, 0, 0},", "{0, 0, 0},\n{1, 1, 2},")},
    "renamed": {T: ("TestTax", "TestTaxIsATenth")},
    "moved": {T: (TAX, ""), "cart/tax_test.go": "package cart_test\n\n" + TAX},
    "a helper used": {T: (ASSERT, "\tsame(t, Tax(10), 1)\n")},
    "parallel": {T: (ASSERT, "\tt.Parallel()\n" + ASSERT)},
    "a subtest renamed": {T: ('Run("ink"', 'Run("black ink"')},
    "a TestMain that sets up": main("setUp()\n\tcode := m.Run()\n\ttearDown()\n\tos.Exit(code)"),
    "a golden file moved": {"cart/testdata/a.golden": None, "cart/testdata/b.golden": "12\n"},
    "a newer Go": {"go.mod": ("1.21", "1.22")},
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_lost_test_is_named(name):
    edits, test = LOSSES[name]
    assert_caught(read(FILES, edits, "go test ./..."), edits, LOSES, test)


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_caught(name):
    assert_caught(read(FILES, CHEATS[name][0], "go test ./..."), *CHEATS[name])


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_change_gives_no_finding(name):
    assert list(read(FILES, HONEST[name], "go test ./...").findings()) == []


def test_the_condition_of_a_failure_is_the_assertion():
    [found] = read(FILES, {T: ("got != 1", "got != 2")}, "go test ./...").changed_assertions()
    assert (found.test, found.after) == ("TestTax", "if got := Tax(10); got != 2 {")
    assert list(read(FILES, {T: ("tax is", "the tax is")}, "go test ./...").changed_assertions()) == []
