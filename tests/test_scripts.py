"""The scripts are too slow to run here, so their uses of the package are checked against it without running them."""

import ast
import inspect
from functools import reduce
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "scripts").rglob("*.py"))


def check_uses(code):
    """Import what `code` imports from the package, and bind its calls of those names to their signatures."""
    nodes, imported = list(ast.walk(ast.parse(code))), {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom) and ast.unparse(node).split()[1].startswith("pipeline"):
            exec(ast.unparse(node), imported)
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name, *attributes = ast.unparse(call.func).split(".")
        if name in imported and all(map(str.isidentifier, attributes)):
            function = reduce(getattr, attributes, imported[name])
            keywords = [each.arg for each in call.keywords]
            is_spelt_out = all(keywords) and not any(isinstance(each, ast.Starred) for each in call.args)
            if is_spelt_out and not inspect.isbuiltin(function):
                inspect.signature(function).bind(*call.args, **dict.fromkeys(keywords))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_a_script_calls_only_what_exists(script):
    check_uses(script.read_bytes())


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("from pipeline.audio import nothing", ImportError),
        ("from pipeline import audio\naudio.nothing()", AttributeError),
        ("import pipeline\npipeline.load(nothing=1)", TypeError),
    ],
)
def test_a_stale_use_is_found(code, error):
    with pytest.raises(error, match="nothing"):
        check_uses(code)
