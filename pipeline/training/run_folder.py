"""The folder of a training run: what it is a run of, and the files that let it resume."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from pipeline.corpus.store import Store
from pipeline.corpus.summary import MISFITS_FILE
from pipeline.errors import SettingError
from pipeline.files import write_text
from pipeline.formats import table
from pipeline.formats.folder_mark import FolderMark
from pipeline.formats.tensors import MODEL_FILE
from pipeline.training.checkpoint import History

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
        if not self._mark.read():
            self._mark.write({})

    def begin(self, recipe: dict[str, Any], speech: str, *, overwrite: bool) -> None:
        """Keep what an earlier start of the same run left. Another run's results go only on request."""
        earlier = self._mark.read()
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
        self._mark.write({"recipe": recipe, "speech": speech})

    @property
    def _mark(self) -> FolderMark:
        return FolderMark(self.path / RUN_FILE, "run", RUN_VERSION)

    def save_history(self, history: History) -> None:
        rows = [[None if key not in row else float(f"{row[key]:.5g}") for key in _HISTORY_COLUMNS] for row in history]
        write_text(self.history, table.render_rows(_HISTORY_COLUMNS, rows))
