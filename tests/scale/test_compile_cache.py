import errno
import os
import runpy
from pathlib import Path

import pytest


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """Loads a kernel that adds `term`, as a new process would. Its cache is under `tmp_path`."""
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    path = tmp_path / "a_kernel.py"

    def load(term):
        source = f"from pipeline.base.compiled import compiled\n@compiled()\ndef add(x): return x + {term}\n"
        if not path.exists() or path.read_text() != source:
            path.write_text(source)
        return runpy.run_path(str(path))["add"]

    return load


def fill_disk(patch, suffixes):
    replace = os.replace

    def fail(source, target):
        if Path(target).suffix in suffixes:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    patch.setattr(os, "replace", fail)


def test_a_kernel_is_compiled_once(kernel):
    first, second = kernel(1), kernel(1)
    assert first(1) == second(1) == 2
    assert (len(first.stats.cache_hits), len(second.stats.cache_hits)) == (0, 1)


@pytest.mark.parametrize("unwritten", [(".nbi", ".nbc"), (".nbc",)])
def test_a_full_disk_costs_only_the_cache_and_never_revives_older_code(kernel, unwritten):
    assert kernel(1)(1) == 2
    with pytest.MonkeyPatch.context() as patch:
        fill_disk(patch, unwritten)
        assert kernel(100)(1) == 101
    assert kernel(100)(1) == 101
