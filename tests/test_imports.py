"""Imports between the parts of `pipeline` go one way, in the order of the table in docs/architecture.md."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = {path.relative_to(ROOT): path for path in sorted((ROOT / "pipeline").rglob("*.py"))}


def part_of(source):
    return source.parts[1].removesuffix(".py")


PARTS = set(map(part_of, SOURCES))


def documented_order():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    table = page.partition("| In `pipeline/` |")[2].partition("\n\n")[0]
    return [name for row in table.splitlines()[1:] for name in re.findall(r"`(\w+)/?`", row.split("|")[1])]


def imported_parts(code, package):
    """Each with its line. A name that `pipeline` itself offers comes from `__init__`."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            continue
        for top, *rest in (name.split(".") for name in names):
            if top == "pipeline":
                yield node.lineno, rest[0] if rest and rest[0] in PARTS else "__init__"


def test_the_table_lists_every_part_once():
    assert sorted(documented_order()) == sorted(PARTS), "Give each part its place in docs/architecture.md."


def test_imports_point_up_the_table():
    rank = {part: number for number, part in enumerate(documented_order())}
    downward = [
        f"{source}:{line} imports {part}"
        for source, path in SOURCES.items()
        for line, part in imported_parts(path.read_bytes(), ".".join(source.parent.parts))
        if rank.get(part, -1) > rank.get(part_of(source), len(rank))
    ]
    assert not downward


@pytest.mark.parametrize(
    ("code", "part"),
    [
        ("import pipeline.cli.options", "cli"),
        ("from pipeline import model", "model"),
        ("from pipeline import load", "__init__"),
        ("from ..words import folds", "words"),
        ("def late():\n    from pipeline.report.study import plot", "report"),
    ],
)
def test_every_form_of_import_is_seen(code, part):
    assert [found for _, found in imported_parts(code, "pipeline.optim")] == [part]
