"""The command that scores a model on a store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pipeline.api import options
from pipeline.api.options import AnyPath, Argument, Option
from pipeline.base.errors import CorpusError
from pipeline.base.messages import SILENT, Progress

if TYPE_CHECKING:
    from pipeline.model.model import Model
    from pipeline.scoring.results import Difference, Scores


class ModelComparison(NamedTuple):
    """The scores of two models on one reference, and by the name of each rate their paired `differences`."""

    first: "Scores"
    second: "Scores"
    differences: "dict[str, Difference]"


def score(
    model: Annotated["AnyPath | Model", Argument("A model file, the run folder that holds it, or english.")],
    store: options.StoreArgument,
    *,
    against: Annotated[
        "AnyPath | Model | None", Option("A second model to compare it with, speaker by speaker.", metavar="MODEL")
    ] = None,
    split: Annotated[
        Literal["train", "dev", "test", "all"] | None,
        Option("The part of the store. [default: test if it has one, else all]"),
    ] = None,
    protocol: options.ScoringProtocol = "default",
    report: options.Report = None,
    device: options.DeviceName = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
) -> "Scores | ModelComparison":
    """Score a model on a store, overall and per speaker.

    Args:
        model: A model, its file or run folder, or `english`.
        store: A store made by `prepare`.
        against: A second model. Either may have another front end than the store, whose audio is then read.
        split: The part of the store; by default its test part if it has one.
        protocol: How errors are counted.
        report: An HTML page to write about `model`.
        device: Where the networks run.
        overwrite: Replace an earlier report.
        progress: Receives progress and remarks.

    Returns:
        The scores, with the keys of `score --json` as attributes. With `against`, the scores `first` and `second`
        and their `differences`.

    >>> _ = pipeline.prepare("corpus", "store")
    >>> len(pipeline.score("english", "store").speakers)
    4
    >>> pipeline.score("english", "store", against="english").differences["phone_error_rate"].difference
    0.0
    """
    from pipeline.formats import ledger
    from pipeline.model.model import Model
    from pipeline.scoring.evaluation import evaluate
    from pipeline.scoring.results import compare_scores
    from pipeline.store.building import with_front_end
    from pipeline.store.splitting import part, part_or_all
    from pipeline.store.store import open_store

    first, second = options.loaded(model, device), options.loaded(against, device) if against else None
    if page := options.optional_path(report):
        ledger.require_report_place(page, overwrite)
    whole = open_store(Path(store))
    chosen = whole if split == "all" else part(whole, split) if split else part_or_all(whole, "test")
    if not chosen.utterances:
        raise CorpusError(f"{whole.path} has no {split} part.")
    if len(chosen.utterances) < len(whole.utterances):
        progress.note(f"Scoring the {split or 'test'} part of {whole.path}.")

    def scores_of(scored: "Model", rivals: "list[Model]", page: Path | None = None) -> "Scores":
        speech = with_front_end(chosen, scored.config, progress) if rivals else chosen
        evaluation = evaluate(scored, speech, protocol=protocol, rivals=rivals, whole=whole, progress=progress)
        if page:
            from pipeline.report.phones import write_model_report  # Matplotlib is slow to import.

            write_model_report(page, scored, evaluation)
        return evaluation.scores

    if second is None:
        return scores_of(first, [], page)
    both = scores_of(first, [second], page), scores_of(second, [first])
    names = (
        "the first" if isinstance(model, Model) else str(model),
        "the second" if isinstance(against, Model) else str(against),
    )
    return ModelComparison(*both, compare_scores(*both, names))
