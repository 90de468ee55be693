"""Frames per second of `classic` training beside eager PyTorch, batch making included, in alternating rounds."""

import itertools
import statistics
import time
from collections.abc import Callable

import torch
import torch_peer
from workbench import save, store

from pipeline.base.parallel import threads
from pipeline.store.store import open_store
from pipeline.training.batches import Shuffler
from pipeline.training.learner import Learner
from pipeline.training.phone_classifier import Inputs, SpeechExamples
from pipeline.training.recipe import load_recipe

ROUNDS, STEPS, BATCH = 9, 30, 512

train = open_store(store("train"))
front_end = Inputs.fit(train, load_recipe("classic")).full


def frames_per_second(step: Callable[[], object]) -> float:
    step()
    began = time.perf_counter()
    for _ in range(STEPS):
        step()
    return STEPS * BATCH / (time.perf_counter() - began)


def ours(optimizer: str) -> Callable[[], float]:
    recipe = load_recipe("classic", {"optimizer": optimizer})
    examples = SpeechExamples(train, front_end, recipe)
    architecture = recipe.architecture(front_end.size, train.inventory.state_count)
    batches = map(Shuffler(examples, BATCH, seed=0).runs, itertools.count())

    def measure() -> float:
        with threads() as pool:
            learner = Learner(architecture, examples, recipe, pool)
            return frames_per_second(lambda: learner.step(next(batches), rate=0.008, step=0))

    return measure


def pytorch() -> Callable[[], float]:
    network = torch_peer.mlp([1024] * 3, torch.nn.Sigmoid)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
    batches = torch_peer.Frames(train, front_end).shuffled(BATCH)
    return lambda: frames_per_second(lambda: torch_peer.step(network, optimizer, next(batches)))


trainers = {"pytorch": pytorch(), "sgd": ours("sgd"), "mn-sgd": ours("mn-sgd")}
rounds = [{name: measure() for name, measure in trainers.items()} for _ in range(ROUNDS)]
speeds = {name: round(statistics.median(each[name] for each in rounds)) for name in trainers}
labelled_frames = sum(int((utterance.labels.states >= 0).sum()) for utterance in train.utterances)
save("throughput", {"frames_per_second": speeds, "pytorch_epoch_seconds": round(labelled_frames / speeds["pytorch"])})
