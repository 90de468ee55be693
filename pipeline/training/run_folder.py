"""The folder of a training run: what it is a run of, and the files that let it resume."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from pipeline.corpus.records import LeftOut
from pipeline.corpus.store import Store
from pipeline.corpus.summary import MISFITS_FILE, write_list
from pipeline.errors import SettingError
from pipeline.files import is_occupied, write_text
from pipeline.formats import table, tensors
from pipeline.labels import Labels, PhoneSpans
from pipeline.model import MODEL_FILE
from pipeline.training.checkpoint import History
from pipeline.training.realignment import Relabelled

RUN_VERSION = 1
RUN_FILE = "run.json"
_HISTORY_COLUMNS = ("epoch", "seconds", "rate", "train_loss", "train_accuracy", "dev_loss", "dev_accuracy")


def speech_digest(*stores: Store) -> str:
    chosen = [(store.digest, [utterance.name for utterance in store.utterances]) for store in stores]
    return hashlib.sha256(json.dumps(chosen).encode()).hexdigest()


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / MODEL_FILE

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def labels(self) -> Path:
        return self.path / "labels.safetensors"

    @property
    def misfits(self) -> Path:
        return self.path / MISFITS_FILE

    @property
    def history(self) -> Path:
        return self.path / "history.csv"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def scores(self) -> Path:
        return self.path / "scores.json"

    def claim(self) -> None:
        """Mark the folder as a run's, unless it holds something else."""
        if (self.path / RUN_FILE).is_file():
            return
        if is_occupied(self.path):
            raise SettingError(f"{self.path} exists and is not a phonepipe run. Name a new or empty folder with -o.")
        self._describe({})

    def begin(self, recipe: dict[str, Any], speech: str, *, overwrite: bool) -> None:
        """Keep what an earlier start of the same run left. Another run's results go only on request."""
        earlier = self._description()
        is_same = (earlier.get("recipe"), earlier.get("speech")) == (recipe, speech)
        if is_same and not (overwrite and self.model.exists()):
            return
        if (self.model.exists() or self.checkpoint.exists()) and not overwrite:
            before = earlier.get("recipe", {})
            changed = [f"{key} was {before.get(key)}" for key in recipe if before.get(key) != recipe[key]]
            difference = f"other settings ({', '.join(changed[:4])})" if changed else "other speech"
            raise SettingError(
                f"{self.path} holds a run with {difference}. Name another folder with -o, or add --overwrite."
            )
        for stale in (self.model, self.checkpoint, self.labels, self.misfits, self.history, self.report, self.scores):
            stale.unlink(missing_ok=True)
        write_text(self.path / "recipe.toml", tomli_w.dumps(recipe))
        self._describe({"recipe": recipe, "speech": speech})

    def _describe(self, description: dict[str, Any]) -> None:
        write_text(self.path / RUN_FILE, json.dumps({"version": RUN_VERSION, **description}, indent=2) + "\n")

    def _description(self) -> dict[str, Any]:
        try:
            description = dict(json.loads((self.path / RUN_FILE).read_bytes()))
            is_newer = description["version"] > RUN_VERSION
        except (KeyError, TypeError, ValueError):
            raise SettingError(f"{self.path / RUN_FILE} is not phonepipe's. Name another folder with -o.") from None
        if is_newer:
            raise SettingError(f"{self.path} is the run of a newer phonepipe. Upgrade phonepipe.")
        return description

    def save_history(self, history: History) -> None:
        rows = [[None if key not in row else float(f"{row[key]:.5g}") for key in _HISTORY_COLUMNS] for row in history]
        write_text(self.history, table.render_rows(_HISTORY_COLUMNS, rows))

    def save_labels(self, relabelled: Relabelled) -> None:
        write_list(self.misfits, LeftOut._fields, relabelled.left_out)
        arrays, names = {}, {}
        for role, store in (("train", relabelled.train), ("dev", relabelled.dev)):
            labels = {u.name: u.labels for u in store.utterances if u.labels}
            names[role] = [(name, len(each.states), len(each.phones.phone)) for name, each in labels.items()]
            arrays[f"{role}.states"] = np.concatenate([each.states for each in labels.values()])
            arrays[f"{role}.phones"] = np.hstack([np.array(each.phones, np.int32) for each in labels.values()])
        tensors.write(self.labels, "label set", RUN_VERSION, arrays, names | {"left_out": relabelled.left_out})

    def load_labels(self, train: Store, dev: Store) -> Relabelled:
        arrays, description = tensors.read(self.labels, "label set", RUN_VERSION)

        def labelled(role: str, store: Store) -> Store:
            names, frame_counts, phone_counts = zip(*description[role], strict=True)
            states = np.split(arrays[f"{role}.states"], np.cumsum(frame_counts)[:-1])
            phones = np.split(arrays[f"{role}.phones"], np.cumsum(phone_counts)[:-1], axis=1)
            labels = {name: Labels(s, PhoneSpans(*p)) for name, s, p in zip(names, states, phones, strict=True)}
            return store.only(replace(u, labels=labels[u.name]) for u in store.utterances if u.name in labels)

        left_out = [LeftOut(*row) for row in description["left_out"]]
        return Relabelled(labelled("train", train), labelled("dev", dev), left_out)
