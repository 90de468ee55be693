import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from pipeline import train
from pipeline.base.errors import SettingError
from pipeline.model.model import Model
from pipeline.optim import RULES
from pipeline.training.workers import ALONE, Workers
from tests.builders import TINY, TINY_OPTIONS, tiny_recipe
from tests.scale.steps import DEVICES, weights_after_20_steps

pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Gloo's loopback device is named for Linux")

TRAIN = f"""
from pipeline.cli import main
from pipeline.training import loop, realignment
loop.CHECKPOINT_SECONDS = 0.05
realignment._ROUND_SETTINGS = {TINY}
main()
"""


@pytest.fixture
def torchrun(free_port):
    """Starts a job of two workers, and stops any that the test leaves running."""
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    environment, jobs = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, []

    def start(*arguments):
        jobs.append(subprocess.Popen([*command, f"--master-port={free_port}", *arguments], env=environment, **output))
        return jobs[-1]

    yield start
    for job in jobs:
        job.terminate()
        job.wait(timeout=60)


def finish(job):
    output, _ = job.communicate(timeout=120)
    assert job.returncode == 0, output
    return output


def test_two_workers_match_one_under_every_rule(tmp_path, torchrun):
    finish(torchrun(Path(__file__).with_name("steps.py"), tmp_path))
    for name in RULES:
        expected = weights_after_20_steps(ALONE, optimizer=name)
        for device in DEVICES:
            first, second = (np.load(tmp_path / f"{device}-{rank}.npz")[name] for rank in range(2))
            assert_array_equal(first, second)
            assert_allclose(first, expected, atol=1e-7, err_msg=f"{name} on {device}")


@pytest.mark.usefixtures("_quick_aligner")
def test_a_killed_worker_ends_the_job_and_the_same_command_resumes(tiny_store, tmp_path, torchrun):
    (tmp_path / "train.py").write_text(TRAIN)
    run, options = tmp_path / "killed", (*TINY_OPTIONS, "--epochs=4", "--set=realignments=1")
    command = (tmp_path / "train.py", "train", tiny_store.path, "-o", run, *options)
    job = torchrun(*command)
    while job.poll() is None and not (run / "checkpoint.safetensors").exists():
        time.sleep(0.01)
    workers = psutil.Process(job.pid).children()
    next(worker for worker in workers if worker.environ().get("RANK") == "1").send_signal(signal.SIGKILL)
    output, _ = job.communicate(timeout=60)
    assert job.returncode
    assert "Another worker has stopped" in output

    output = finish(torchrun(*command))
    assert "Resuming" in output
    assert output.count("Model:") == 1
    # Two threads split a batch as two workers do.
    recipe = tiny_recipe(epochs=4, realignments=1)
    with patch("pipeline.training.workers.joined_workers", lambda device: nullcontext(Workers(thread_count=2))):
        whole = train(tiny_store.path, tmp_path / "whole", recipe=recipe)
    assert_equal(Model.load(run).classifier.contents(), whole.classifier.contents())


def test_workers_that_found_different_checkpoints_stop():
    class OtherHasResumed(Workers):
        def add_up(self, arrays):
            arrays[0] += 1

    with pytest.raises(SettingError, match="different checkpoints"):
        weights_after_20_steps(OtherHasResumed(size=2))
