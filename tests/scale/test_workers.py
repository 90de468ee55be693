import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pipeline.formats.tensors import MODEL_FILE
from pipeline.optim import RULES
from pipeline.training.team import ALONE
from tests.builders import TINY_OPTIONS
from tests.scale.steps import weights_after_20_steps

pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Gloo's loopback device is named for Linux")

TRAIN = """
from pipeline.cli import main
from pipeline.training import loop
loop.CHECKPOINT_SECONDS = 0.05
main()
"""


def torchrun(*arguments, port):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command += [f"--master-port={port}", *map(str, arguments)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(job):
    output, _ = job.communicate(timeout=120)
    assert job.returncode == 0, output
    return output


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_two_workers_match_one_under_every_rule(tmp_path, free_port, device):
    finish(torchrun(Path(__file__).with_name("steps.py"), tmp_path, device, port=free_port))
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in range(2))
    for name in RULES:
        assert_array_equal(first[name], second[name])
        assert_allclose(first[name], weights_after_20_steps(ALONE, optimizer=name), atol=1e-7, err_msg=name)


def test_a_killed_worker_ends_the_job_and_the_same_command_resumes(tiny_store, tmp_path, free_port):
    (tmp_path / "train.py").write_text(TRAIN)

    def train(output):
        options = (*TINY_OPTIONS, "--epochs=12", "--set=realignments=1")
        return torchrun(
            tmp_path / "train.py", "train", tiny_store.path, "-o", tmp_path / output, *options, port=free_port
        )

    job = train("killed")
    while job.poll() is None and not (tmp_path / "killed/checkpoint.safetensors").exists():
        time.sleep(0.01)
    workers = psutil.Process(job.pid).children()
    next(worker for worker in workers if worker.environ().get("RANK") == "1").send_signal(signal.SIGKILL)
    output, _ = job.communicate(timeout=60)
    assert job.returncode
    assert "Another worker has stopped" in output
    assert "Resuming" in finish(train("killed"))
    assert finish(train("whole")).count("Model:") == 1
    assert (tmp_path / "killed" / MODEL_FILE).read_bytes() == (tmp_path / "whole" / MODEL_FILE).read_bytes()
