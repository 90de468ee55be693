"""The command that scores a model, or any system's output, on a store."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, overload

from pipeline.api import options
from pipeline.api.options import AnyPath, Argument, Option
from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.messages import SILENT, Progress

if TYPE_CHECKING:
    from pipeline.decode.recognition import Recognizer
    from pipeline.model.model import Model
    from pipeline.scoring.evaluation import System
    from pipeline.scoring.results import Difference, Scores

_LARGEST_WEIGHT = 100

By = Annotated[
    Sequence[str],
    Option("Break the errors down by this column, such as gender or age. Repeatable.", metavar="COLUMN"),
]


class ModelComparison(NamedTuple):
    """The scores of two systems on one reference, and by the name of each rate their paired `differences`."""

    first: "Scores"
    second: "Scores"
    differences: "dict[str, Difference]"


@overload
def score(model: "AnyPath | Model", store: AnyPath, *, against: None = None, **options: Any) -> "Scores": ...
@overload
def score(
    model: "AnyPath | Model", store: AnyPath, *, against: "AnyPath | Model", **options: Any
) -> ModelComparison: ...
def score(  # type: ignore[misc]
    model: Annotated[
        "AnyPath | Model",
        Argument("A model file, a run folder or english; or a CTM, an MLF or a folder of TextGrids."),
    ],
    store: options.StoreArgument,
    *,
    against: Annotated[
        "AnyPath | Model | None", Option("A second model or output, to compare speaker by speaker.", metavar="MODEL")
    ] = None,
    split: Annotated[
        Literal["train", "dev", "test", "all"] | None,
        Option("The part of the store. [default: test if it has one, else all]"),
    ] = None,
    protocol: options.ScoringProtocol = "default",
    by: By = (),
    language_weight: Annotated[float | None, Option("The weight of the phone n-gram. [default: the model's]")] = None,
    prior_scale: Annotated[float | None, Option("The scale of the state priors. [default: the model's]")] = None,
    phone_bonus: Annotated[float | None, Option("Added for each recognized phone. [default: the model's]")] = None,
    no_ngram: Annotated[bool, Option("Take all phones as equally likely, to hear the network alone.")] = False,
    symbol_map: Annotated[AnyPath | None, Option("For output: a label and its replacement on each line.")] = None,
    phone_tier: Annotated[str | int | None, Option("For output: the name or number of its tier of phones.")] = None,
    utterances: Annotated[AnyPath | None, Option("Also write each utterance's errors and phones as CSV.")] = None,
    report: options.Report = None,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
) -> "Scores | ModelComparison":
    """Score a model, or any system's output, on a store.

    Args:
        model: A model, its file or run folder, or `english`; or a CTM, an MLF or a folder of label files.
        store: A store made by `prepare`.
        against: A second model or output. A model whose front end is not the store's then reads the audio.
        split: The part of the store; by default its test part if it has one.
        protocol: How errors are counted.
        by: One or more columns of the corpus's manifest or speaker table, by which the errors are broken down.
        language_weight: The weight of the phone n-gram, in place of each model's own.
        prior_scale: The scale of the state priors, likewise.
        phone_bonus: What is added for each recognized phone, likewise.
        no_ngram: Take all phones as equally likely after any other.
        symbol_map: A file with a label of the output and its replacement on each line.
        phone_tier: The name or number of the output's tier of phones.
        utterances: A CSV file to write, with the errors and aligned phones of each utterance under `model`.
        report: An HTML page to write about `model`.
        device: Where the networks run.
        scheduler: The address of a Dask cluster that runs the models.
        overwrite: Replace an earlier report or CSV file.
        progress: Receives progress and remarks.

    Returns:
        The scores, with the keys of `score --json` as attributes. With `against`, the scores `first` and `second`
        and their `differences`.

    >>> _ = pipeline.prepare("corpus", "store")
    >>> len(pipeline.score("english", "store").speakers)
    4
    >>> pipeline.score("english", "store", against="english").differences["phone_error_rate"].difference
    0.0
    >>> _ = pipeline.transcribe("corpus", "grids")
    >>> print(pipeline.score("grids", "store").held_out)
    None
    """
    from pipeline.base.parallel import cluster
    from pipeline.formats import ledger
    from pipeline.model.model import BUNDLED_MODELS, Model
    from pipeline.scoring.evaluation import evaluate
    from pipeline.scoring.groups import require_columns
    from pipeline.scoring.label_times import is_output, read_output
    from pipeline.scoring.results import compare_scores
    from pipeline.store.building import with_front_end
    from pipeline.store.splitting import part, part_or_all
    from pipeline.store.store import open_store

    def opened(source: "AnyPath | Model") -> "Model | Path":
        if isinstance(source, str | os.PathLike) and source not in BUNDLED_MODELS and is_output(Path(source)):
            return Path(source)
        return options.loaded(source, device)

    sources = [opened(each) for each in ((model, against) if against else (model,))]
    weights = _checked_weights(language=language_weight, prior_scale=prior_scale, phone_bonus=phone_bonus)
    if (weights or no_ngram) and not any(isinstance(each, Model) for each in sources):
        raise SettingError("The decoder's weights and --no-ngram are for a model. Output has been decoded already.")
    if (symbol_map or phone_tier) and all(isinstance(each, Model) for each in sources):
        raise SettingError("Here --symbol-map and --phone-tier are for output. Give the corpus's to prepare.")
    page, csv = options.optional_path(report), options.optional_path(utterances)
    if page:
        ledger.require_report_place(page, overwrite)
    if csv:
        if page and csv.resolve() == page.resolve():
            raise SettingError(f"--report and --utterances both name {csv}. Give each its own file.")
        ledger.require_no_model(csv)
        ledger.require_replaceable([csv], overwrite=overwrite, inputs=[s for s in sources if isinstance(s, Path)])
    whole = open_store(Path(store))
    chosen = whole if split == "all" else part(whole, split) if split else part_or_all(whole, "test")
    if not chosen.utterances:
        raise CorpusError(f"{whole.path} has no {split} part.")
    if len(chosen.utterances) < len(whole.utterances):
        progress.note(f"Scoring the {split or 'test'} part of {whole.path}.")

    require_columns(whole.utterances, columns := [by] if isinstance(by, str) else by)
    reading = partial(
        read_output, symbol_map=options.optional_path(symbol_map), phone_tier=options.optional_text(phone_tier)
    )
    first, *others = (each if isinstance(each, Model) else reading(each, chosen, whole) for each in sources)

    def scores_of(system: "System", rivals: "Sequence[System]", page: Path | None = None) -> "Scores":
        speech, decoder, said = chosen, None, None
        if isinstance(system, Model):
            speech = with_front_end(chosen, system.config, progress) if rivals else chosen
            decoder, said = _decoder(system.recognizer, weights, no_ngram) if weights or no_ngram else (None, None)
        scores, speech = evaluate(
            system,
            speech,
            protocol=protocol,
            rivals=rivals,
            whole=whole,
            by=columns,
            decoder=decoder,
            progress=progress,
        )
        scores = replace(scores, caveats=(*scores.caveats, said)) if said else scores
        if page:
            from pipeline.report.phones import write_system_report  # Matplotlib is slow to import.

            shown = replace(system, recognizer=decoder) if decoder and isinstance(system, Model) else system
            write_system_report(page, shown, scores, speech)
        return scores

    with cluster(scheduler):
        scores = scores_of(first, others, page)
        if csv:
            ledger.write_recorded(csv, scores.utterances_csv())
        if not others:
            return scores
        both = scores, scores_of(others[0], [first])
    names = (
        "the first" if isinstance(model, Model) else str(model),
        "the second" if isinstance(against, Model) else str(against),
    )
    return ModelComparison(*both, compare_scores(*both, names))


def _checked_weights(**given: float | None) -> dict[str, float]:
    """Return the decoder's weights that are given. Raises SettingError for one that is out of range."""
    weights = {name: value for name, value in given.items() if value is not None}
    for name, value in weights.items():
        lowest = -_LARGEST_WEIGHT if name == "phone_bonus" else 0
        if not lowest <= value <= _LARGEST_WEIGHT:
            option = name.replace("language", "language_weight").replace("_", "-")
            raise SettingError(f"--{option} must lie between {lowest} and {_LARGEST_WEIGHT}, not {value:g}.")
    return weights


def _decoder(own: "Recognizer", weights: dict[str, float], no_ngram: bool) -> "tuple[Recognizer, str]":
    """Return a model's recognizer with other settings, and the caveat that says so."""
    changed = replace(own.without_ngram() if no_ngram else own, weights=own.weights._replace(**weights))
    return changed, f"The decoder is not the model's own. It has {changed}."
