"""Imports are resolved as real projects write them."""


def test_python_imports_in_every_form_are_found_and_lookalikes_are_not(project):
    users = {
        "src/shop/absolute.py": "import shop.auth",
        "src/shop/aliased.py": "import os, shop.auth as a",
        "src/shop/named.py": "from shop.auth import (\n    login,  # why\n)",
        "src/shop/module.py": "from shop import cart, auth",
        "src/shop/sibling.py": "from . import auth",
        "src/shop/deep/parent.py": "from ..auth import *",
        "src/shop/lazy.py": "def f():\n    if True:\n        from .auth import login",
        "src/shop/dynamic.py": "import importlib\nimportlib.import_module('shop.auth')",
        "src/shop/attribute.py": "import shop\nshop.auth.login()",
        "tests/test_auth.py": "from shop.auth import login",
    }
    others = {
        "src/shop/__init__.py": "",
        "src/shop/auth.py": "def login(): ...",
        "src/shop/cart.py": "# import shop.auth\nTEXT = \"from shop import auth; import_module('shop.auth')\"",
        "src/shop/outside.py": "import auth\nfrom other.auth import login\nfrom .......auth import login",
    }
    assert project(users | others).direct("src/shop/auth.py") == set(users)


def test_a_python_namespace_package_spans_projects(project):
    repo = project({
        "core/pyproject.toml": "", "core/src/acme/core/money.py": "",
        "web/pyproject.toml": "", "web/src/acme/web/views.py": "from acme.core import money",
    })  # fmt: skip
    assert repo.direct("core/src/") == {"web/src/acme/web/views.py"}


def test_of_two_python_modules_with_one_name_the_nearer_is_meant(project):
    repo = project({
        "a/config.py": "", "a/main.py": "import config", "b/config.py": "", "b/tests/test_it.py": "import config",
        "tools/json.py": "", "tools/run.py": "import json", "b/reader.py": "import json",
    })  # fmt: skip
    assert repo.direct("a/config.py") == {"a/main.py"}
    assert repo.direct("b/config.py") == {"b/tests/test_it.py"}
    assert repo.direct("tools/json.py") == {"tools/run.py"}


def test_a_python_name_taken_from_a_package_makes_a_direct_dependant_of_its_source(project):
    repo = project({
        "lib/__init__.py": "from .auth import login as enter\nfrom .cart import *",
        "lib/auth.py": "def login(): ...", "lib/cart.py": "def total(): ...",
        "a.py": "from lib import enter", "b.py": "import lib\nlib.total()", "c.py": "from lib import *\nenter()",
    })  # fmt: skip
    assert repo.direct("lib/auth.py") == {"lib/__init__.py", "a.py", "c.py"}
    assert repo.direct("lib/cart.py") == {"lib/__init__.py", "b.py"}


def test_what_python_runs_unasked_reaches_every_file_below_it(project):
    repo = project({"tests/conftest.py": "", "tests/unit/test_a.py": "", "other.py": ""})
    impact = repo.impact("tests/conftest.py")
    assert (impact.direct, impact.dependants) == (0, ("tests/unit/test_a.py",))


def test_javascript_and_typescript_imports_in_every_form_are_found(project):
    users = {
        "src/a.ts": "import { login } from './auth'",
        "src/b.mts": "import type { User } from './auth.js'",
        "src/c.tsx": "import * as auth from './auth'\nexport const C = () => <p>it's {auth.login()}</p>",
        "src/d.cjs": "const { login } = require('./auth')",
        "src/e.js": "async function f() { await import(/* lazy */ `./auth`) }",
        "src/f.ts": "export type * from './auth'",
        "src/g.ts": "import auth = require('./auth')",
        "src/h.jsx": "import './auth?worker'",
        "src/i.js": "// @flow\nimport { login } from './auth'\nfunction f(a: string): void {}",
        "src/j.vue": "<template><p/></template>\n<script setup lang=\"ts\">\nimport a from '@/auth'\n</script>",
        "test/k.test.js": "jest.mock('../src/auth')",
    }
    others = {
        "src/auth.ts": "export function login() {}",
        "src/no.ts": "// import './auth'\nconst s = \"require('./auth')\"\nimport a from 'auth'\nload('./auth')",
        "node_modules/x/index.js": "require('../../src/auth')",
    }
    assert project(users | others).direct("src/auth.ts") == set(users)


def test_a_barrel_file_is_seen_through(project):
    repo = project({
        "ui/index.ts": "export * from './parts'\nexport { default as Card } from './card'",
        "ui/parts/index.ts": "export * from './button'\nexport * from '..'",
        "ui/parts/button.ts": "export const Button = 1", "ui/card.ts": "export default function Card() {}",
        "a.ts": "import { Button } from './ui'", "b.ts": "import * as ui from './ui/'\nui.Card()",
    })  # fmt: skip
    assert repo.direct("ui/parts/button.ts") == {"ui/parts/index.ts", "a.ts"}
    assert repo.direct("ui/card.ts") == {"ui/index.ts", "b.ts"}


def test_taking_everything_from_a_file_takes_only_what_it_exports(project):
    repo = project({
        "index.ts": "export * from './client'\nexport * from './public'", "public.ts": "export const parse = 1",
        "client.ts": "import { parse } from './private'\nexport const client = parse",
        "private.ts": "export const parse = 2", "app.ts": "import { parse } from './index'",
        "lib.py": "from inner import parse\n__all__ = ['client']\nclient = 1", "inner.py": "parse = 1",
        "app.py": "from lib import *\nparse",
    })  # fmt: skip
    assert repo.direct("private.ts") == {"client.ts"}
    assert repo.direct("public.ts") == {"index.ts", "app.ts"}
    assert repo.direct("inner.py") == {"lib.py"}


def test_tsconfig_paths_are_inherited_and_may_hold_comments(project):
    base = '\ufeff{ // shared\n"compilerOptions": {"baseUrl": "..", "paths": {"@lib/*": ["gone/*", "lib/*"],},},}'
    repo = project({
        "config/base.json": base, "app/tsconfig.app.json": '{"extends": ["../config/base", "./tsconfig.app.json"]}',
        "lib/money.ts": "", "app/a.ts": "import '@lib/money'", "app/b.ts": "import 'lib/money'",
        "elsewhere/c.ts": "import '@lib/money'",
    })  # fmt: skip
    assert repo.direct("lib/money.ts") == {"app/a.ts", "app/b.ts"}


def test_workspace_packages_lead_to_their_sources(project):
    manifest = """{"name": "@acme/core", "imports": {"#money": "./src/money.ts"},
        "exports": {".": {"import": "./dist/esm/index.js"}, "./x/*": "./dist/*.js"}}"""
    repo = project({
        "core/package.json": manifest, "core/src/index.ts": "export { add } from '#money'",
        "core/src/money.ts": "export const add = 1",
        "old/package.json": '{"name": "old", "main": "lib/main"}', "old/lib/main.js": "",
        "web/a.ts": "import { add } from '@acme/core'", "web/b.ts": "import '@acme/core/x/money'",
        "web/c.js": "require('old')", "web/d.js": "require('../old')",
    })  # fmt: skip
    assert repo.direct("core/src/money.ts") == {"core/src/index.ts", "web/a.ts", "web/b.ts"}
    assert repo.direct("old/lib/main.js") == {"web/c.js", "web/d.js"}


def test_a_specifier_with_a_hole_reaches_every_file_that_fits(project):
    repo = project({"run.js": "const load = (name) => require(`./commands/${name}.js`)", "commands/add.js": ""})
    assert repo.direct("commands/add.js") == {"run.js"}


GO = {
    "go.mod": "module example.com/shop // the shop\n\ngo 1.22\n",
    "auth/login.go": "package auth\n\ntype Session struct{}\n\nfunc Login() *Session { return nil }\n",
    "auth/close.go": "package auth\n\nfunc (s *Session) Close() {}\n",
    "auth/other.go": 'package auth\n\n// Login is elsewhere.\nvar (\n\tOther = "Login"\n\tMore = 2\n)\n',
    "auth/login_test.go": "package auth\n\nfunc TestIt() { Login() }\n",
    "auth/api_test.go": 'package auth_test\n\nimport . "example.com/shop/auth"\n\nfunc TestAPI() { Login() }\n',
    "cmd/a.go": 'package main\n\nimport (\n\ta "example.com/shop/auth"\n)\n\nfunc run() { a.Login().Close() }\n',
    "cmd/b.go": 'package main\n\nimport "example.com/shop/auth"\n\nvar x = auth.Other\n',
    "cmd/c.go": 'package main\n\nimport "example.com/else/auth"\n\nvar y = auth.Login()\n',
    "tool/go.mod": "module tool\n\nreplace example.com/fork => ../\n",
    "tool/main.go": 'package main\n\nimport _ "example.com/fork/auth"\n',
}


def test_go_files_depend_on_the_files_whose_names_they_use(project):
    repo = project(GO)
    assert repo.direct("auth/login.go") == {
        "auth/close.go", "auth/login_test.go", "auth/api_test.go", "cmd/a.go", "tool/main.go",
    }  # fmt: skip
    assert repo.direct("auth/other.go") == {"cmd/b.go", "tool/main.go"}
    assert "cmd/a.go" in repo.direct("auth/close.go")
    assert repo.callers("Login") == {"auth/login_test.go::TestIt", "auth/api_test.go::TestAPI", "cmd/a.go::run"}
    assert repo.callers("Session.Close") == {"cmd/a.go::run"}


RUST = {
    "Cargo.toml": '[workspace]\nmembers = ["core", "app"]\n',
    "core/Cargo.toml": '[package]\nname = "shop-core"\n',
    "core/src/lib.rs": "#[macro_use]\nmod macros;\npub mod auth;\nmod cart;\npub use auth::token::Token;\n"
    'cfg_x! { mod inner { mod deep; } }\n#[path = "odd/place.rs"]\nmod moved;\n',
    "core/src/macros.rs": "macro_rules! shout { () => {} }\n",
    "core/src/auth.rs": "pub mod token;\nmod sibling;\n",
    "core/src/auth/token.rs": "pub struct Token;\nimpl Token { pub fn new() -> Self { Token } }\npub fn issue() {}\n",
    "core/src/auth/sibling.rs": "#[cfg(test)]\nmod tests { use super::super::token::*; fn t() { issue() } }\n",
    "core/src/cart/mod.rs": "use crate::{auth::{self, token::issue as give}};\nfn pay() { give(); shout!(); }\n",
    "core/src/inner/deep.rs": 'fn f() { println!("{:?}", crate::auth::token::issue()); }\n',
    "core/src/odd/place.rs": '// use crate::auth::token;\nconst S: &str = "crate::auth::token";\n',
    "core/tests/it.rs": "use shop_core::auth;\nfn check() { auth::token::issue() }\n",
    "app/Cargo.toml": '[package]\nname = "app"\n[dependencies]\nbase = { package = "shop-core", path = "../core" }\n',
    "app/src/main.rs": "use base::Token;\nfn main() { Token::new(); }\n",
}


def test_rust_paths_are_followed_through_modules_macros_and_crates(project):
    repo = project(RUST)
    assert repo.direct("core/src/auth/token.rs") == {
        "core/src/lib.rs", "core/src/auth.rs", "core/src/auth/sibling.rs", "core/src/cart/mod.rs",
        "core/src/inner/deep.rs", "core/tests/it.rs", "app/src/main.rs",
    }  # fmt: skip
    assert repo.direct("core/src/macros.rs") == {"core/src/lib.rs", "core/src/cart/mod.rs"}
    assert repo.direct("core/src/odd/place.rs") == {"core/src/lib.rs"}
    assert repo.callers("issue") == {
        "core/src/auth/sibling.rs::t", "core/src/cart/mod.rs::pay", "core/src/inner/deep.rs::f",
        "core/tests/it.rs::check",
    }  # fmt: skip
    assert repo.callers("Token::new") == {"app/src/main.rs::main"}
