"""Seconds of training to a dev cross-entropy of 1.33: phonepipe beside the best of the PyTorch AdamW search.

A decaying rate needs its length in advance, so each side is run at two lengths around the target, and the
time is interpolated between them.
"""

import json
import math
import time

import numpy as np
from torch_peer import AdamWSettings, Frames, train_adamw
from workbench import RESULTS, save, store

from pipeline.scoring.protocols import choose
from pipeline.scoring.tally import Tally
from pipeline.store.store import open_store
from pipeline.training.phone_classifier import Inputs, train_classifier
from pipeline.training.recipe import load_recipe

TARGET = 1.33
SHORT_RUN = {"hidden": [256, 256, 256], "batch_size": 1024, "tempo": 0, "warp": 0, "mask_bands": 0}

train, dev = open_store(store("train")), open_store(store("dev"))


def ours(epochs: float) -> tuple[float, float]:
    recipe = load_recipe("fast", SHORT_RUN | {"epochs": epochs})
    began = time.perf_counter()
    classifier, _ = train_classifier(train, dev, Inputs.fit(train, recipe), recipe)
    seconds = time.perf_counter() - began
    tally = Tally(choose("default", dev.inventory))
    for utterance in dev.utterances:
        tally.add_frames(
            None, np.concatenate(list(classifier.log_posteriors(utterance.frames))), utterance.labels.states
        )
    return seconds, tally.scores(held_out=False, caveats=[]).cross_entropy


def to_target(runs: list[tuple[float, float]]) -> dict[str, object]:
    (short_s, short_loss), (long_s, long_loss) = runs
    share = (short_loss - TARGET) / (short_loss - long_loss)
    seconds = math.exp((1 - share) * math.log(short_s) + share * math.log(long_s))
    return {"runs": np.round(runs, 3).tolist(), "brackets_target": 0 <= share <= 1, "seconds": round(seconds, 1)}


search = json.loads((RESULTS / "adamw-search.json").read_text())
best = min(search, key=lambda row: row["dev_loss"])
front_end = Inputs.fit(train, load_recipe("classic")).full
frames = Frames(train, front_end), Frames(dev, front_end)
peer = AdamWSettings(best["batch_size"], best["rate"], 0, best["dropout"], best["weight_decay"])
result = {
    "phonepipe": to_target([ours(epochs) for epochs in (0.5, 0.7)]),
    "pytorch": to_target([train_adamw(*frames, peer._replace(epochs=epochs)) for epochs in (0.8, 1.1)]),
}
save("time-to-loss", result | {"ratio": round(result["phonepipe"]["seconds"] / result["pytorch"]["seconds"], 3)})
