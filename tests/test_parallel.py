import threading
from pathlib import Path

import pytest

from pipeline.base.parallel import parallel_map


@pytest.mark.parametrize("count", [0, 1, 200])
def test_results_come_in_the_order_of_the_items(count):
    assert list(parallel_map(str, range(count))) == list(map(str, range(count)))


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(ValueError, match="two"):
        list(parallel_map(int, ["1", "two", "3"]))


def test_workers_do_not_run_far_ahead_of_a_slow_consumer():
    begun = [threading.Event() for _ in range(2000)]
    results = parallel_map(threading.Event.set, begun)
    next(results)
    assert not begun[-1].wait(timeout=1)
    assert len(list(results)) == 1999


def test_worker_processes_follow_the_callers_folder(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        assert {path.parent.name for path in parallel_map(Path.absolute, [Path("a")] * 4, local="processes")} == {name}
