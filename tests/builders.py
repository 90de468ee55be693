"""Small networks, stores and recipes, and planted scores."""

import json
import math
import shutil
import tracemalloc
from pathlib import Path

import numpy as np

from pipeline.base.messages import Progress
from pipeline.base.phones import FrameLabels, Inventory, PhoneSpans
from pipeline.network.initialization import initial_parameters
from pipeline.network.layers import Sums, Tape
from pipeline.network.losses import CrossEntropy
from pipeline.network.mlp import Network
from pipeline.store.store import Store, StoredUtterance
from pipeline.training.recipe import load_recipe

ABC = Inventory(("a", "b", "c", "sil"))
TINY = {
    "hidden": [24],
    "stack": [],
    "stride": 1,
    "run_length": 1,
    "batch_size": 256,
    "epochs": 1,
    "min_steps": 0,
    "warmup_steps": 5,
    "rate": "auto",
    "realignments": 0,
    "ngram": 2,
}
STACKED = {"stack": [1, 2], "stack_width": 8, "stride": 3, "run_length": 8}
TINY_OPTIONS = [f"--set={key}={value}" for key, value in TINY.items()]


def tiny_recipe(**settings):
    return load_recipe(overrides=TINY | settings)


def normal(*shape, seed=0, dtype=np.float64):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def random_network(architecture, dtype=np.float64):
    layers = initial_parameters(architecture, "glorot", np.random.default_rng(0))
    return Network(architecture, [(layer + 0.1 * normal(*layer.shape)).astype(dtype) for layer in layers])


def differentiate(network, inputs, targets, dropout=0.0):
    """The summed loss and each layer's sums. Dropout draws the same masks every time."""
    sums = [Sums.for_layer(layer, with_inputs=True) for layer in network.parameters]
    tape = Tape(sums, np.random.default_rng(0), dropout)
    fit, delta = CrossEntropy()(network.logits(inputs, tape), targets)
    network.backward(delta, len(inputs), tape)
    return fit.nats, sums


def spans(*rows):
    """Each row is a start frame, an end frame and a phone index."""
    return PhoneSpans(*np.array(rows).T)


def rows_of(phone_spans):
    return [tuple(row) for row in np.transpose(phone_spans).tolist()]


def planted(phones, frames_per_state=2, margin=30.0):
    """Scores over the states of ABC in which `phones` are spoken one after the other."""
    states = [3 * ABC.index[phone] + state for phone in phones.split() for state in range(3)]
    return margin * (np.eye(ABC.state_count, dtype=np.float32)[np.repeat(states, frames_per_state)] - 1)


def utterance(name, speaker=None, *, split=None, frames=100, phones=None, closure_of=None, words=None):
    labels = phones and FrameLabels(phones.even_states(frames), phones)
    detail = "phones" if labels else "none"
    log_mel = np.zeros((frames, 1), np.float32)
    return StoredUtterance(name, speaker, split, 0, 0, log_mel, detail, labels, closure_of, words)


def store_of(*utterances, inventory=ABC):
    return Store(Path("store"), "digest", inventory, np.zeros((0, 1), np.float32), utterances)


def copy_corpus(corpus, target, *, without=()):
    return shutil.copytree(corpus, target, ignore=shutil.ignore_patterns(*without))


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def files_in(folder):
    """The bytes of each file that is not hidden."""
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


class Listener(Progress):
    """Keeps the notes. With `stop_at`, it presses Ctrl-C when `task` has come that far."""

    def __init__(self, task="Training", stop_at=math.inf):
        self.task, self.stop_at, self.notes = task, stop_at, ""

    def advance(self, task, done, total, detail=""):
        if task.startswith(self.task) and done >= self.stop_at:
            raise KeyboardInterrupt

    def note(self, message):
        self.notes += f"{message}\n"
