"""The folder of a training run: its files, what it is a run of, and whether a request may resume or replace it."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from pipeline.base.errors import FormatError, PhonepipeError, SettingError
from pipeline.base.files import whole_folder, write_lock
from pipeline.base.messages import LeftOut
from pipeline.corpus.summary import MISFITS_FILE, STORE_LISTS
from pipeline.features.config import FrontEndConfig
from pipeline.formats import ledger, table
from pipeline.formats.ledger import FolderMark
from pipeline.formats.tensors import MODEL_FILE
from pipeline.model.model import Model
from pipeline.store.store import STORE_FILES, Store, read_header
from pipeline.training import adaptation
from pipeline.training.copies import noises_digest, require_audio_features
from pipeline.training.loop import History
from pipeline.training.recipe import Kept, Recipe, RecipeChoice, choose_recipe, version_1_recipes

RUN_VERSION = 2
RUN_FILE = "run.json"
_REPLACEMENT, _WHOLE_REPLACEMENT = ".replacement", ".whole-replacement"
_HISTORY_COLUMNS = ("epoch", "seconds", "rate", "train_loss", "train_accuracy", "dev_loss", "dev_accuracy")


def speech_digest(*stores: Store) -> str:
    """Return a digest of the stores and of the utterances chosen from each."""
    chosen = [(store.digest, [utterance.name for utterance in store.utterances]) for store in stores]
    return hashlib.sha256(json.dumps(chosen).encode()).hexdigest()


class RunRecord(NamedTuple):
    """The content of run.json.

    `recipe` has every setting, and `asked` those that the user chose. `speech` is a digest of the training and dev
    speech and of any starting weights, noises and teacher. `stores` has the digests of the stores. Version 1 lacks
    `asked` and `stores`.
    """

    version: int = RUN_VERSION
    recipe: dict[str, Any] | None = None
    asked: Any = None
    speech: str | None = None
    stores: list[str] | None = None


@dataclass(frozen=True)
class RunFolder:
    """The files of one training run."""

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
    def teacher_outputs(self) -> Path:
        """The folder that holds what a teacher gave, until the run is finished."""
        return self.path / ".teacher"

    @property
    def copies(self) -> Path:
        """The folder that holds the distorted copies of the speech, until the run is finished."""
        return self.path / ".copies"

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

    @property
    def recipe(self) -> Path:
        return self.path / "recipe.toml"

    @property
    def replacement(self) -> RunFolder:
        """Where the run that is to replace this one is made."""
        return RunFolder(self.path / _REPLACEMENT)

    @property
    def home(self) -> RunFolder:
        """Where this run's files will lie when it is finished."""
        return RunFolder(self.path.parent) if self.path.name == _REPLACEMENT else self

    @property
    def has_work(self) -> bool:
        return self.model.exists() or self.checkpoint.exists()

    @property
    def record(self) -> RunRecord:
        """The record of what this is a run of. A folder that holds something else than a run is refused."""
        described = self._mark.read()
        return RunRecord(**{key: described[key] for key in RunRecord._fields if key in described})

    @property
    def _mark(self) -> FolderMark:
        return FolderMark(self.path / RUN_FILE, "run", RUN_VERSION)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands out, and complete a replacement that was killed while its files were being moved."""
        self._mark.read()
        with write_lock(self.path, inside=True):
            self._move_replacement_in()
            yield

    def claim(self) -> None:
        """Mark the folder as a run's, unless it holds something else."""
        if not self._mark.read():
            self._mark.write({})

    def require_replaceable(self, paths: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
        """Refuse to go on if any of `paths` is the user's own, or is among the command's `inputs`."""
        ledger.refuse({path: self._state(path) for path in paths}, overwrite=True, inputs=inputs)

    def _state(self, path: Path) -> ledger.State:
        """Tell whether a file is absent, ours and unedited, or the user's.

        Version 1 kept no ledger. Its recipe can be compared with the record, and its tables are taken for ours.
        """
        record = self.record
        status = ledger.status(path, presumed=record.version == 1 and path.suffix in (".csv", ".json"))
        if path == self.recipe and status.state == "foreign" and path.is_file():
            return "unedited" if path.read_bytes() == tomli_w.dumps(record.recipe or {}).encode() else "edited"
        return status.state

    def _is_free(self, path: Path) -> bool:
        return self._state(path) in ("absent", "unedited")

    def write(self, path: Path, text: str) -> None:
        """Write one of the run's text files, unless the user has made it theirs in the meantime."""
        if self._is_free(path):
            ledger.write_recorded(path, text)

    def begin(self, record: RunRecord) -> None:
        """Start a run in place of whatever unfinished one was here."""
        self._remove(self._results)
        self.write(self.recipe, tomli_w.dumps(record.recipe or {}))
        self._mark.write(record._asdict())

    @property
    def _results(self) -> list[Path]:
        return [self.model, self.checkpoint, self.labels, self.misfits, self.history, self.report, self.scores]

    def _remove(self, paths: Iterable[Path]) -> None:
        for path in filter(self._is_free, paths):
            path.unlink(missing_ok=True)

    @contextmanager
    def replacing(self) -> Iterator[RunFolder]:
        """Yield a folder whose files replace this one's when the block ends well. An interrupted run stays in it."""
        new = self.replacement
        try:
            yield new
        except PhonepipeError:
            if not (new.has_work or any(new.teacher_outputs.glob("[!.]*")) or any(new.copies.glob("[!.]*"))):
                shutil.rmtree(new.path, ignore_errors=True)
            raise
        new.path.rename(self.path / _WHOLE_REPLACEMENT)
        self._move_replacement_in()

    def _move_replacement_in(self) -> None:
        """Move the files of a whole replacement into this folder.

        Each step can be repeated after a kill: the model is the first file to move, and the record the last.
        """
        new = RunFolder(self.path / _WHOLE_REPLACEMENT)
        if new.model.exists():
            for store in filter(read_header, new.path.glob("[!.]*")):
                old = self.path / store.name
                lists = [name for name in STORE_LISTS if ledger.status(old / name).state != "edited"]
                with whole_folder(old, replacing=[*STORE_FILES, *lists]) as scratch:
                    shutil.copytree(store, scratch, dirs_exist_ok=True)
            self._remove(path for path in self._results if path != self.model)
        if (new.path / RUN_FILE).exists():
            for file in filter(Path.exists, [*new._results, new.recipe]):
                target = self.path / file.name
                if self._is_free(target):
                    if ledger.status(file).written.sha256:
                        ledger.record(target, file)
                    file.replace(target)
            (new.path / RUN_FILE).replace(self.path / RUN_FILE)
        shutil.rmtree(new.path, ignore_errors=True)

    def save_misfits(self, left_out: Sequence[LeftOut]) -> None:
        if left_out:
            self.write(self.misfits, table.render_rows(LeftOut._fields, left_out))

    def save_history(self, history: History) -> None:
        rows = [[None if key not in row else float(f"{row[key]:.5g}") for key in _HISTORY_COLUMNS] for row in history]
        self.write(self.history, table.render_rows(_HISTORY_COLUMNS, rows))


@dataclass(frozen=True)
class Request:
    """A command's `choice` of settings, for frames made by `config` and a network with `state_count` outputs."""

    choice: Recipe | RecipeChoice
    start_from: Model | None
    overwrite: bool
    config: FrontEndConfig
    state_count: int
    teacher: Model | None = None
    noises: tuple[Path, ...] = ()

    def speech(self, training: Store, tuning: Store) -> str:
        """Return the digest of the speech and of any starting weights, noises and teacher."""
        start = adaptation.weights_digest(self.start_from) if self.start_from else ""
        noises = noises_digest(self.noises) if self.noises else ""
        return speech_digest(training, tuning) + start + noises + (f"+{self.teacher.digest()}" if self.teacher else "")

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

    def check(self, folder: RunFolder, speech: str | None, stores: Sequence[str] = ()) -> bool:
        """Tell whether `folder` holds this run, or else refuse unless a new one may begin there.

        `speech` is None if it is not yet known. `stores` are their digests, which help to say what differs.
        """
        record = folder.record
        changes = self._changes(record)
        if record.recipe and not changes and speech == record.speech:
            return True
        if folder.has_work and not self.overwrite:
            difference = "other speech, labels or front end"
            if changes:
                difference = f"other settings ({', '.join(changes[:4])})"
            elif speech and (theirs := (record.speech or "").partition("+")[2]) != speech.partition("+")[2]:
                difference = ("another teacher" if self.teacher else "a teacher") if theirs else "no teacher"
            elif stores and stores == record.stores:
                difference = "other --weights, other --noises or another --from"
            raise SettingError(
                f"{folder.path} holds a run with {difference}. Name another folder with -o, or add --overwrite."
            )
        self._require_replaceable(folder)
        return False

    def begin(self, folder: RunFolder, speech: str, stores: list[str]) -> None:
        """Keep what an earlier start of the same run left, with its recipe, or record a new run."""
        if not self.check(folder, speech, stores):
            folder.claim()
            folder.begin(RunRecord(recipe=self._settings(self.choice), asked=self._asked, speech=speech, stores=stores))

    @property
    def _asked(self) -> Any:
        if isinstance(self.choice, Recipe):
            return None
        return json.loads(json.dumps({"recipe": self.choice.base, "settings": self.choice.layers}, default=str))

    def _settings(self, choice: Recipe | RecipeChoice, kept: Kept | None = None) -> dict[str, Any]:
        start_from = self.start_from
        recipe = (
            choice
            if isinstance(choice, Recipe)
            else choice.recipe(adapting=bool(start_from), kept=kept or {}, source=self.config.source)
        )
        if start_from:
            recipe = adaptation.in_shape_of(start_from, recipe)
        if self.teacher and (loss := recipe.optimization.loss) != "cross-entropy":
            raise SettingError(f"--teacher needs the loss cross-entropy, not {loss}.")
        if recipe.augmentation.copies:
            require_audio_features(self.config)
        elif self.noises:
            raise SettingError("--noises are mixed into copies, and the recipe has none. Add --set copies=4.")
        return recipe.resolved(recipe.architecture(recipe.front_end(self.config).inputs, self.state_count))

    def _changes(self, record: RunRecord) -> list[str]:
        """List the recorded settings that this request would change. A default that has changed since is no change."""
        if not record.recipe or (self._asked and self._asked == record.asked):
            return []
        recipe = Recipe.model_validate(record.recipe)
        inputs = recipe.front_end(self.config.log_mel_only()).inputs  # Every recipe suits log-Mel frames.
        before = recipe.resolved(recipe.architecture(inputs, self.state_count))
        wanted = self._settings(self.choice, version_1_recipes()["phones"] if record.version == 1 else None)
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
        for given, role in ((self.start_from, "the model to adapt"), (self.teacher, "the teacher")):
            if not given or not folder.model.exists():
                continue
            with suppress(FormatError):
                held = Model.load(folder.model)
                # Blending may leave a result with the same weights.
                is_same = adaptation.weights_digest(held) == adaptation.weights_digest(given)
                if is_same and held.provenance.train == given.provenance.train:
                    raise SettingError(f"{folder.path} holds {role}, which would be lost. Name another with -o.")
