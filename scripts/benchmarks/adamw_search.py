"""Search PyTorch AdamW's batch size and rate, then the length and regularization that reach dev loss 1.33."""

import itertools

import joblib
import torch
from torch_peer import AdamWSettings, Frames, train_adamw
from workbench import save, store

from pipeline.store.store import open_store
from pipeline.training.phone_classifier import Inputs
from pipeline.training.recipe import load_recipe


def trial(settings: AdamWSettings) -> dict[str, float]:
    torch.set_num_threads(1)
    train, dev = open_store(store("train")), open_store(store("dev"))
    front_end = Inputs.fit(train, load_recipe("classic")).full
    seconds, loss = train_adamw(Frames(train, front_end), Frames(dev, front_end), settings)
    result = settings._asdict() | {"core_seconds": round(seconds, 1), "dev_loss": round(loss, 4)}
    print(result, flush=True)
    return result


def trials(candidates: list[AdamWSettings]) -> list[dict[str, float]]:
    return joblib.Parallel(n_jobs=-1)(map(joblib.delayed(trial), candidates))


if __name__ == "__main__":
    store("train"), store("dev")
    grid = trials([AdamWSettings(*cell, 0.4) for cell in itertools.product((256, 512, 1024), (1e-3, 2e-3, 4e-3))])
    best = min(grid, key=lambda row: row["dev_loss"])
    size, rate = int(best["batch_size"]), best["rate"]
    longer = [
        AdamWSettings(512, 1.5e-3, 2.0, dropout=0.1),
        AdamWSettings(size, rate, 1.5),
        AdamWSettings(size, rate, 1.5, weight_decay=0.3),
        AdamWSettings(size, rate, 1.1, weight_decay=0.3),
    ]
    save("adamw-search", grid + trials(longer))
