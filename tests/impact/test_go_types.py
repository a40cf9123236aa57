"""A Go selector leads to the method of its receiver's type, however the value was come by."""

TYPES = """package shop

type Cart struct{ Items []Item }
type Item struct{}
type Unused struct{}
type Box[T any] struct{ Value T }
type Wrapped struct{ *Item }
type Alias = Item
type Named interface {
	String() string
	Price() int
}

func (Cart) String() string   { return "" }
func (*Item) String() string  { return "" }
func (*Item) Price() int      { return 0 }
func (Unused) String() string { return "" }
func Find() (*Item, error)    { return nil, nil }
"""
USES_OF_ITEM = {
    "parameter": "(i *shop.Item) { i.String() }",
    "result": "() { i, _ := shop.Find(); i.String() }",
    "literal": "() { i := &shop.Item{}; i.String() }",
    "ranged": "(c shop.Cart) { for _, i := range c.Items { i.String() } }",
    "indexed": "(m map[string]shop.Item) { m[``].String() }",
    "received": "(c chan shop.Item) { i := <-c; i.String() }",
    "embedded": "(w shop.Wrapped) { w.String() }",
    "aliased": "(a shop.Alias) { a.String() }",
    "asserted": "(v any) { v.(*shop.Item).String() }",
    "switched": "(v any) { switch i := v.(type) { case *shop.Item: i.String() } }",
    "generic": "(b shop.Box[shop.Item]) { b.Value.String() }",
    "dispatched": "(n shop.Named) { n.String() }",
    "closure": "() { f := func(i shop.Item) { i.String() }; _ = f }",
    "expression": "() { _ = (*shop.Item).String }",
}
OTHERS = {
    "cart": "(c shop.Cart) { c.String() }",
    "shadowed": "(i shop.Item) { { i := shop.Cart{}; i.String() } }",
    "foreign": "(b strings.Builder) { b.String() }",
}


def shop(project, uses):
    functions = "".join(f"func {name}{rest}\n" for name, rest in uses.items())
    user = f'package app\n\nimport (\n\t"strings"\n\t"example.com/m/shop"\n)\n\n{functions}'
    return project({"go.mod": "module example.com/m\n", "shop/types.go": TYPES, "app/app.go": user})


def test_a_method_has_the_callers_of_its_own_type(project):
    repo = shop(project, USES_OF_ITEM | OTHERS)
    assert repo.callers("Item.String") == {f"app/app.go::{name}" for name in USES_OF_ITEM}
    assert repo.callers("Cart.String") == {"app/app.go::cart", "app/app.go::shadowed"}


def test_an_unused_method_does_not_take_the_callers_of_its_namesakes(project):
    repo = shop(project, {f"f{n}": OTHERS["cart"] for n in range(40)})
    assert repo.impact(symbols=["Cart.String"]).risk == "CRITICAL"
    unused = repo.impact(symbols=["Unused.String"])
    assert (unused.risk, unused.dependants) == ("LOW", ("shop/types.go::Unused",))
