"""The shape of the source, where import-linter's layers do not reach."""

import graphlib

import grimp


def test_no_modules_import_each_other_not_even_lazily_or_for_types():
    graph = grimp.build_graph("gitledger", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A cycle raises an error that names it.
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("gitledger.runner.rounds") < order.index("gitledger.runner.job")
