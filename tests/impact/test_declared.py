"""Java, C#, C, C++, Ruby and PHP. In each shop one file uses the price, and nothing uses the rare function."""

import pytest

SHOPS = {
    "java": {
        "shop/Money.java": "package shop;\nclass Money {\n  static int price(int a) { return 1; }\n"
        "  static int rare() { return 2; }\n}\n",
        "shop/Cart.java": "package shop;\nclass Cart { int total() { return Money.price(0); } }\n",
        "shop/Note.java": 'package shop;\n// Money.price\nclass Note { String text = "Money.price(0)"; }\n',
    },
    "csharp": {
        "Money.cs": "namespace Shop;\nclass Money {\n  public static int price(int a) => 1;\n"
        "  static int rare() { return 2; }\n}\n",
        "Cart.cs": "using Shop;\nnamespace Web { class Cart { int total() => Money.price(0); } }\n",
        "Note.cs": 'class Note { string text = "Money.price(0)"; }\n',
    },
    "c": {
        "money.c": "int price(int a) { return 1; }\nint rare(void) { return 2; }\n",
        "cart.c": "int total(void) { return price(0); }\n",
        "note.c": "static int price(int a) { return 0; }\nint note(void) { return price(0); }\n",
    },
    "cpp": {
        "money.hpp": "namespace shop {\nstruct Money {\n  int price(int a) { return 1; }\n"
        "  int rare() { return 2; }\n};\n}\n",
        "cart.cpp": '#include "money.hpp"\nint total(shop::Money *money) { return money->price(0); }\n',
        "note.cpp": "// Money\nint note() { return 0; }\n",
    },
    "ruby": {
        "lib/money.rb": "module Shop\n  class Money\n    def price(a)\n      1\n    end\n\n"
        "    def rare\n      2\n    end\n  end\nend\n",
        "lib/cart.rb": "module Shop\n  class Cart\n    def total\n      Money.new.price(0)\n    end\n  end\nend\n",
        "lib/note.rb": "module Shop\n  class Note\n    TEXT = 'Money.new.price(0)'\n  end\nend\n",
    },
    "php": {
        "Money.php": "<?php\nnamespace Shop;\nclass Money {\n  function price($a) { return 1; }\n"
        "  function rare() { return 2; }\n}\n",
        "Cart.php": "<?php\nuse Shop\\Money;\nclass Cart { function total(Money $m) { return $m->price(0); } }\n",
        "Note.php": "<?php\n// Money\nclass Note {}\n",
    },
}


@pytest.mark.parametrize("language", SHOPS)
def test_users_are_found_from_a_path_a_symbol_and_a_diff(project, language):
    files = SHOPS[language]
    money, cart, _ = files
    made = project(files)
    assert made.direct(money) == {cart}
    (user,) = made.callers(f"{money}::price")
    assert user in (f"{cart}::Cart.total", f"{cart}::total")

    source = files[money].replace("2", "3")
    assert made.diff({money: source}).direct == 0
    (change,) = made.diff({money: source.replace("a)", "b)")}).changes
    assert (change.name.rpartition(".")[2], change.how, change.users) == ("price", "signature", (user,))


def test_a_method_is_used_by_heirs_and_static_imports_under_its_bare_name(project):
    made = project({
        "a/Base.java": "package a;\npublic class Base { public static int cost() { return 1; } }\n",
        "a/Heir.java": "package a;\nclass Heir extends Base { int twice() { return 2 * cost(); } }\n",
        "b/Far.java": "package b;\nimport static a.Base.cost;\nclass Far { int far() { return cost(); } }\n",
        "b/Own.java": "package b;\nclass Own { int cost() { return 0; } int own() { return cost(); } }\n",
    })  # fmt: skip
    assert made.callers("Base.cost") == {"a/Heir.java::Heir.twice", "b/Far.java::Far.far"}


def test_a_macro_inside_a_c_declaration_hides_no_definition_and_makes_none_up(project):
    header = "class SHOP_API Money : public Base {\n public:\n  int price(int a) { return 1; }\n  int rare();\n};\n"
    tool = "int CDECL main(void) { return 1; }\n"
    made = project({
        "money.hpp": header,
        "cart.cpp": '#include "money.hpp"\nint total(Money *money) { return money->price(0); }\n',
        "shelf.cpp": "void stock(Money *money) { money->rare(); }\n",
        "tool.c": tool,
    })  # fmt: skip

    (change,) = made.diff({"money.hpp": header.replace("int a", "long a")}).changes
    assert (change.name, change.users) == ("Money.price", ("cart.cpp::total",))
    assert made.diff({"money.hpp": header.replace("SHOP_API", "SHOP_OWN")}).risk == "MEDIUM"
    assert [(each.name, each.direct) for each in made.diff({"tool.c": tool.replace("1", "2")}).changes] == [("main", 0)]
