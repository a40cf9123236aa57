"""The shape of the source, where import-linter's layers do not reach."""

import ast
import graphlib
import sys
import threading
from pathlib import Path

import grimp

import gitledger
from gitledger import lazy


def test_no_modules_import_each_other_not_even_lazily_or_for_types():
    graph = grimp.build_graph("gitledger", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A cycle raises an error that names it.
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("gitledger.runner.job") < order.index("gitledger.runner.driver")


def test_a_name_that_is_imported_lazily_is_only_called_or_looked_into():
    """Anywhere else, as in `except` or `isinstance`, the stand-in would fail only when that line runs."""
    misused = []
    for path in Path(gitledger.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        blocks = [n for n in tree.body if isinstance(n, ast.With) and ast.unparse(n.items[0]) == "lazy.imports()"]
        names = {alias.asname or alias.name for block in blocks for line in block.body for alias in line.names}
        for parent in ast.walk(tree):
            for child in ast.iter_child_nodes(parent):
                is_proper = isinstance(parent, ast.Attribute) or getattr(parent, "func", None) is child
                is_read = isinstance(child, ast.Name) and isinstance(child.ctx, ast.Load)
                if is_read and child.id in names and not is_proper:
                    misused.append(f"{path.name}:{child.lineno} {child.id}")
    assert not misused


def test_a_lazy_import_happens_at_first_use_and_other_threads_import_as_usual(tmp_path, monkeypatch):
    (tmp_path / "heavy_module.py").write_text("def double(n):\n    return 2 * n\n")
    monkeypatch.syspath_prepend(tmp_path)
    mine, theirs = {}, {}
    with lazy.imports():
        exec("from heavy_module import double", mine)
        other = threading.Thread(target=exec, args=("import ast", theirs))
        other.start()
        other.join()
    assert theirs["ast"] is ast and "heavy_module" not in sys.modules
    assert mine["double"](4) == 8 and sys.modules.pop("heavy_module")
