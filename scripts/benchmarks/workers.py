"""Speed-up T1 / Tp and efficiency T1 / (p Tp) of training steps under torchrun, with one core per worker.

One and two workers are measured, in alternating rounds. Figures for more are estimates by Amdahl's law, which
leave out that a network is slower than loopback. It needs Linux.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

from workbench import save, store

from pipeline.base.parallel import threads
from pipeline.store.store import Store, open_store
from pipeline.training.batches import Shuffler
from pipeline.training.learner import Learner
from pipeline.training.phone_classifier import Inputs, SpeechExamples
from pipeline.training.recipe import Recipe, load_recipe
from pipeline.training.workers import Workers, joined_workers

ROUNDS = 3
ESTIMATED_WORKERS = (4, 8)
TASKS = {
    "feed-forward": (load_recipe("classic"), 2, 24),
    "recurrent": (load_recipe("classic", {"recurrent": True}), 2, 24),
    "fast": (load_recipe("fast"), 21, 40),  # SOAP renews its basis often in 20 steps, and then in every 40th.
}
"""The recipe, the steps to warm up with, and the steps to time."""


def seconds_per_step(train: Store, workers: Workers, recipe: Recipe, warm_up: int, steps: int) -> float:
    front_end = Inputs.fit(train, recipe).trained
    examples = SpeechExamples(train, front_end, recipe)
    architecture = recipe.architecture(front_end.size, train.inventory.state_count)
    shuffler, rate = Shuffler(examples, recipe.optimization.batch_size, recipe.seed), recipe.initial_rate(architecture)
    with threads(1) as pool:
        learner = Learner(architecture, examples, recipe, pool, workers=workers)
        for step in range(warm_up + steps):
            if step == warm_up:
                workers.wait()
                began = time.perf_counter()
            learner.step(shuffler.runs(step), rate=rate, step=step)
        workers.wait()
    return (time.perf_counter() - began) / steps


def work(is_smoke: bool) -> None:
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[int(os.environ["LOCAL_RANK"])]})
    train = open_store(store("dev" if is_smoke else "train"))
    with joined_workers() as workers:
        seconds = {
            name: seconds_per_step(train, workers, recipe, *((0, 1) if is_smoke else steps))
            for name, (recipe, *steps) in TASKS.items()
        }
    if workers.is_leader:
        print(json.dumps(seconds))


def launch(workers: int) -> dict[str, float]:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, f"--nproc-per-node={workers}", *sys.argv]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def scaling(one_s: float, two_s: float) -> dict[str, object]:
    def figures(workers: int, speed_up: float) -> dict[str, float]:
        return {"speed_up": round(speed_up, 2), "efficiency": round(speed_up / workers, 2)}

    serial = max(2 * two_s / one_s - 1, 0)
    return {
        "step_ms": {1: round(1000 * one_s, 1), 2: round(1000 * two_s, 1)},
        "measured": {2: figures(2, one_s / two_s)},
        "serial_fraction": round(serial, 3),
        "estimated": {count: figures(count, 1 / (serial + (1 - serial) / count)) for count in ESTIMATED_WORKERS},
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--smoke", action="store_true", help="time one step, and save nothing")
is_smoke = parser.parse_args().smoke
if "LOCAL_RANK" in os.environ:
    work(is_smoke)
else:
    store("dev" if is_smoke else "train")
    alone, paired = zip(*((launch(1), launch(2)) for _ in range(1 if is_smoke else ROUNDS)), strict=True)
    result = {
        name: scaling(*(statistics.median(each[name] for each in rounds) for rounds in (alone, paired)))
        for name in TASKS
    }
    (print if is_smoke else save)("workers", result)
