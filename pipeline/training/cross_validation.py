"""Scoring every speaker of a store once, each by a model that was trained on the others."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.base.arrays import HOST, Device
from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.messages import SILENT, Progress, counted, some
from pipeline.base.parallel import cores_per_item, reachable
from pipeline.model.model import Model
from pipeline.optim import RULES
from pipeline.optim.rule import Rule
from pipeline.scoring.evaluation import Evaluation, evaluate
from pipeline.scoring.folds import over_folds, speaker_folds
from pipeline.store.store import open_store
from pipeline.training.phone_model import TrainingSpeech, train_together
from pipeline.training.run_folder import Request, RunFolder
from pipeline.training.workers import Workers

EACH_SPEAKER = "speakers"
"""In place of a number of folds: leave out one speaker at a time."""


def scored_in_turn(speakers: Iterable[str | None], folds: int | str) -> list[list[str]]:
    """Return the speakers that each fold scores, given those of the utterances, or raise if they do not suffice.

    >>> scored_in_turn(["ann", "bob", "cy"], "speakers")
    [['ann'], ['bob'], ['cy']]
    """
    if folds != EACH_SPEAKER and not (str(folds).isdecimal() and int(folds) > 1):
        raise SettingError(f"--folds takes a number from 2 up, or `{EACH_SPEAKER}` for one per speaker, not {folds}.")
    found = set(speakers)
    named = {speaker for speaker in found if speaker is not None}
    if named != found:
        raise CorpusError("--folds needs the speaker of every utterance. Name them with --speakers.")
    count = max(len(named), 2) if folds == EACH_SPEAKER else int(folds)
    if count > len(named):
        raise SettingError(f"{count:,} folds need as many speakers, and the corpus has {len(named):,}.")
    return speaker_folds(named, count)


@dataclass(frozen=True)
class _FoldTraining:
    """The training of one fold, as a worker gets it. `rules` has the optimizers, since a user may have added one."""

    folder: Path
    scored: list[str]
    store: Path
    dev: Path | None
    request: Request
    workers: Workers
    rules: dict[str, type[Rule]]

    def train(self) -> None:
        """Train in the fold's own run folder. An error names the fold, since the whole store may well be usable."""
        try:
            self._train()
        except CorpusError as error:
            raise CorpusError(f"Fold {self.folder.name}, which trains without {some(self.scored)}: {error}") from None

    def _train(self) -> None:
        """Even with `overwrite`, what was begun of the same run is kept."""
        RULES.update(self.rules)
        # The command has just found the stores up to date.
        store = open_store(self.store, allow_stale=True)
        dev = open_store(self.dev, allow_stale=True) if self.dev else None
        others = store.only(u for u in store.utterances if u.speaker not in self.scored)
        speech = TrainingSpeech.of(others, dev, self.request.teacher)
        is_begun = self.request.check(RunFolder(self.folder), self.request.speech(speech.training, speech.tuning))
        request = replace(self.request, overwrite=False) if is_begun else self.request
        train_together(self.folder, speech, request, self.workers, SILENT)


def cross_validate(
    home: Path,
    store: Path,
    dev: Path | None,
    folds: int | str,
    request: Request,
    device: Device,
    progress: Progress,
    **scoring: Any,
) -> Evaluation:
    """Train a model per fold, or resume that, and score each on the speakers that it has not heard.

    Args:
        home: The run's folder, under which each fold gets its own.
        store: All the speech, with no splits.
        dev: A store to tune on; by default each fold sets aside some of its own training speakers.
        folds: Their number, or `speakers`.
        request: The settings of the training.
        device: Where the networks run. The folds share the cores, or take turns on any other device.
        progress: Is told how many folds are finished.
        scoring: The `protocol` and `by` of `evaluate`.
    """
    speech = open_store(store, allow_stale=True)
    groups = scored_in_turn((each.speaker for each in speech.transcribed().utterances), folds)
    workers = Workers(device, thread_count=cores_per_item(len(groups))) if device == HOST else Workers(device)
    trainings = [
        _FoldTraining(
            reachable(home / "folds" / f"{number}-of-{len(groups)}"),
            scored,
            reachable(store),
            dev and reachable(dev),
            request,
            workers,
            dict(RULES),
        )
        for number, scored in enumerate(groups, 1)
    ]
    if device == HOST:
        list(over_folds(_FoldTraining.train, trainings, progress))
    else:
        for done, each in enumerate(trainings, 1):
            each.train()
            progress.advance("Folds", done, len(trainings))

    models = ((Model.load(each.folder).on(device), set(each.scored)) for each in trainings)
    scores, scored = evaluate(Model.load(trainings[0].folder), speech, folds=models, progress=progress, **scoring)
    said = (
        f"Cross-validated in {counted(len(groups), 'fold')}: each speaker is scored by the model of one fold. "
        "The run's own model has heard them all, and is not the one that was scored."
    )
    return Evaluation(replace(scores, caveats=(*scores.caveats, said)), scored)
