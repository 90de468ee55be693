"""The structure of the package: imports go one way, between its folders and within them."""

import ast
import graphlib
import re
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "pipeline").rglob("*.py"))
}
ENTRY_POINTS = ["__init__", "__main__"]


def folder_of(module):
    return [*module.split("."), "__init__"][1]


def documented_order():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    table = page.partition("| In `pipeline/` |")[2].partition("\n\n")[0]
    return [name for row in table.splitlines()[1:] for name in re.findall(r"`(\w+)/`", row.split("|")[1])]


def imported_modules(code, package):
    """The modules of ours that `code` imports anywhere, within functions too."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from filter(SOURCES.__contains__, (n if n in SOURCES else n.rpartition(".")[0] for n in names))


IMPORTS = {
    module: set(imported_modules(path.read_bytes(), ".".join(path.parent.relative_to(ROOT).parts)))
    for module, path in SOURCES.items()
}


def test_the_table_lists_every_folder_once_and_no_module_is_loose():
    assert sorted(documented_order() + ENTRY_POINTS) == sorted(set(map(folder_of, SOURCES)))


def test_imports_point_up_the_table():
    rank = (documented_order() + ENTRY_POINTS).index
    pairs = [(module, other) for module, others in IMPORTS.items() for other in others]
    assert not [pair for pair in pairs if rank(folder_of(pair[1])) > rank(folder_of(pair[0]))]


def test_no_imports_form_a_circle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == set(SOURCES)


def test_no_two_classes_share_a_name():
    nodes = (node for path in SOURCES.values() for node in ast.walk(ast.parse(path.read_bytes())))
    uses = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert not [name for name, count in uses.items() if count > 1]


@pytest.mark.parametrize(
    ("code", "module"),
    [
        ("import pipeline.optim.sgd", "pipeline.optim.sgd"),
        ("from pipeline import model", "pipeline.model"),
        ("from pipeline import load", "pipeline"),
        ("from . import soap", "pipeline.optim.soap"),
        ("def late():\n    from ..store.store import Store", "pipeline.store.store"),
    ],
)
def test_every_form_of_import_is_seen(code, module):
    assert list(imported_modules(code, "pipeline.optim")) == [module]
