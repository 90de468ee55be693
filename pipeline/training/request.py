"""What a training command asks for, and whether a run folder already holds it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.base.errors import FormatError, PhonepipeError, SettingError
from pipeline.features.config import FrontEndConfig
from pipeline.model.model import Model
from pipeline.store.store import Store
from pipeline.training import adaptation
from pipeline.training.recipe import SHIPPED, SHIPPED_IN_VERSION_1, Recipe, RecipeChoice, choose_recipe
from pipeline.training.run_folder import RunFolder, RunRecord, speech_digest


@dataclass(frozen=True)
class Request:
    """A command's `choice` of settings, for frames made by `config` and a network with `state_count` outputs."""

    choice: Recipe | RecipeChoice
    start_from: Model | None
    overwrite: bool
    config: FrontEndConfig
    state_count: int

    def speech(self, training: Store, tuning: Store) -> str:
        return speech_digest(training, tuning) + (adaptation.weights_digest(self.start_from) if self.start_from else "")

    @contextmanager
    def working_folder(self, output: Path) -> Iterator[RunFolder]:
        """Lock `output` and yield the folder to work in. A finished run stays until its replacement is whole."""
        folder = RunFolder(output)
        with folder.locked():
            self._require_other_folder(folder)
            if self.overwrite and folder.model.exists():
                self._require_replaceable(folder)
                with folder.replacing() as replacement:
                    yield replacement
            else:
                yield folder

    def check(self, folder: RunFolder, speech: str | None) -> bool:
        """Whether `folder` holds this run. If not, refuse unless a new one may begin there. None is unknown speech."""
        record = folder.record
        changes = self._changes(record)
        if record.recipe and not changes and speech == record.speech:
            return True
        if folder.has_work and not self.overwrite:
            difference = (
                f"other settings ({', '.join(changes[:4])})" if changes else "other speech, labels or front end"
            )
            raise SettingError(
                f"{folder.path} holds a run with {difference}. Name another folder with -o, or add --overwrite."
            )
        self._require_replaceable(folder)
        return False

    def begin(self, folder: RunFolder, speech: str, stores: list[str]) -> None:
        """Keep what an earlier start of the same run left, with its recipe, or record a new run."""
        if not self.check(folder, speech):
            folder.claim()
            folder.begin(RunRecord(recipe=self._settings(self.choice), asked=self._asked, speech=speech, stores=stores))

    @property
    def _asked(self) -> Any:
        if isinstance(self.choice, Recipe):
            return None
        return json.loads(json.dumps({"recipe": self.choice.base, "settings": self.choice.layers}, default=str))

    def _settings(self, choice: Recipe | RecipeChoice, shipped: Mapping[str, Path] = SHIPPED) -> dict[str, Any]:
        start_from = self.start_from
        recipe = choice if isinstance(choice, Recipe) else choice.recipe(adapting=bool(start_from), shipped=shipped)
        if start_from:
            recipe = adaptation.in_shape_of(start_from, recipe)
        return recipe.resolved(recipe.architecture(recipe.front_end(self.config).inputs, self.state_count))

    def _changes(self, record: RunRecord) -> list[str]:
        """The recorded settings that this request would change. A default that has changed since is no change."""
        if not record.recipe or (self._asked and self._asked == record.asked):
            return []
        recipe = Recipe.model_validate(record.recipe)
        before = recipe.resolved(recipe.architecture(recipe.front_end(self.config).inputs, self.state_count))
        wanted = self._settings(self.choice, SHIPPED | SHIPPED_IN_VERSION_1 if record.version == 1 else SHIPPED)
        return [f"{key} was {value}" for key, value in before.items() if value != wanted[key]]

    def _require_replaceable(self, folder: RunFolder) -> None:
        files = [folder.model, folder.checkpoint, folder.labels, folder.misfits, folder.history]
        settings = self._settings(self.choice)
        # An edited recipe.toml that says what the new run does can stay as it is.
        if not self._is_described_by(folder.recipe, settings):
            files.append(folder.recipe)
        given = None if isinstance(self.choice, Recipe) else self.choice.file
        folder.require_replaceable(files, inputs=[given] if given else [])

    def _is_described_by(self, file: Path, settings: dict[str, Any]) -> bool:
        with suppress(PhonepipeError):
            return self._settings(choose_recipe(file)) == settings
        return False

    def _require_other_folder(self, folder: RunFolder) -> None:
        if not self.start_from or not folder.model.exists():
            return
        with suppress(FormatError):
            held = Model.load(folder.model)
            # Blending may leave a result with the same weights.
            is_same = adaptation.weights_digest(held) == adaptation.weights_digest(self.start_from)
            if is_same and held.provenance.train == self.start_from.provenance.train:
                raise SettingError(
                    f"{folder.path} holds the model to adapt, which would be lost. Name another with -o."
                )
