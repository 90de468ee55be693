"""Scoring a model on a store, with a report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pipeline.base.errors import CorpusError
from pipeline.base.messages import SILENT, Progress
from pipeline.corpus.records import Split
from pipeline.formats import ledger
from pipeline.model.model import Model
from pipeline.scoring.evaluation import evaluate
from pipeline.scoring.results import Scores
from pipeline.store.building import with_front_end
from pipeline.store.splitting import part, part_or_all
from pipeline.store.store import open_store


def score(
    model: Model,
    store: Path,
    *,
    split: Split | Literal["all"] | None = None,
    protocol: str = "default",
    rivals: Sequence[Model] = (),
    report: Path | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Scores:
    """Score a model on a store or, without `split`, on its test part if it has one.

    `rivals` are the models that it will be compared with, so that all get the same reference. One store cannot
    hold the frames of several front ends, so a model that has rivals gets its own from the store's audio.
    """
    if report:
        ledger.require_report_place(report, overwrite)
    whole = open_store(store)
    chosen = whole if split == "all" else part(whole, split) if split else part_or_all(whole, "test")
    if not chosen.utterances:
        raise CorpusError(f"{store} has no {split} part.")
    if len(chosen.utterances) < len(whole.utterances):
        progress.note(f"Scoring the {split or 'test'} part of {store}.")
    if rivals:
        chosen = with_front_end(chosen, model.config, progress)
    evaluation = evaluate(model, chosen, protocol=protocol, rivals=rivals, whole=whole, progress=progress)
    if report:
        from pipeline.report.phones import write_model_report  # Matplotlib is slow to import.

        write_model_report(report, model, evaluation)
    return evaluation.scores
