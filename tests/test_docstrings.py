"""The examples in docstrings run in the folder that those of the manual run in."""

import doctest
import importlib
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import pipeline
from pipeline.optim import RULES
from tests.test_docs import inputs  # noqa: F401

pytestmark = pytest.mark.usefixtures("_unrendered_plots")

ROOT = Path(__file__).parents[1]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "pipeline").rglob("*.py"))
    if b">>> " in path.read_bytes()
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_give_what_they_show(module, inputs, tmp_path, monkeypatch):  # noqa: F811
    names = {"np": np, "Path": Path, "pipeline": pipeline}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE, verbose=False)
    tests = [test for test in doctest.DocTestFinder().find(importlib.import_module(module)) if test.examples]
    for test in tests:
        monkeypatch.chdir(shutil.copytree(inputs, tmp_path / test.name))
        test.globs = names | test.globs
        with patch.dict(RULES):  # An example may add an optimizer.
            runner.run(test)
    assert tests
    assert not runner.failures
