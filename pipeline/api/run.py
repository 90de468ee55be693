"""The commands that go from a corpus, or from synthetic voices, to a scored model."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from pipeline.api import options
from pipeline.api.options import AnyPath, Option
from pipeline.api.prepare import with_source
from pipeline.api.score import By, score
from pipeline.api.train import chosen_recipe
from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.messages import SILENT, Progress, some

if TYPE_CHECKING:
    from pipeline.base.phones import Inventory
    from pipeline.corpus.records import Corpus
    from pipeline.features.config import FrontEndConfig
    from pipeline.model.model import Model
    from pipeline.scoring.results import Scores
    from pipeline.store.planning import StorePlan
    from pipeline.training.phone_model import TrainingSpeech
    from pipeline.training.run_folder import Request, RunFolder


VOICES = 24
SENTENCES_PER_VOICE = 15


class FinishedRun(NamedTuple):
    """The `scores` on the test speakers, and the paths of the `model` and the `report`."""

    scores: "Scores"
    model: Path
    report: Path


def run(
    corpus: options.CorpusArgument,
    output: options.Output,
    *,
    dev: Annotated[AnyPath | None, Option("A corpus to tune on. [default: held-out speakers]")] = None,
    test: Annotated[AnyPath | None, Option("A corpus to score. [default: held-out speakers]")] = None,
    start_from: options.StartFrom = None,
    teacher: options.Teacher = None,
    noises: options.Noises = None,
    recipe: options.PhoneRecipe = None,
    folds: Annotated[
        str | int | None,
        Option("Score every speaker once, in this many folds; `speakers` leaves out one at a time.", metavar="N"),
    ] = None,
    protocol: options.ScoringProtocol = "default",
    by: By = (),
    strict: options.Strict = False,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
    **keywords: Annotated[Any, options.StoreKeywords, options.RecipeKeywords],
) -> FinishedRun:
    """Prepare, split by speaker, train, score and report.

    Args:
        corpus: A folder of recordings, a Kaldi data directory or a manifest.
        output: The run's folder, which gets the stores, the model, the scores and the report.
        dev: A corpus to tune on; by default the corpus's own dev part, or speakers held out of it.
        test: A corpus to score, with the same default.
        start_from: A model to adapt, or its path. The stores get its front end.
        teacher: A model to learn from, or its path. The corpus's untranscribed speech is then used too.
        noises: A folder of recordings without speech, which are mixed into the recipe's `copies`.
        recipe: A recipe's name or TOML file; by default `fast`, or `adapt` with `start_from`.
        folds: Score every speaker once, in this many folds, or for `speakers` in one each. The model hears them all.
        protocol: How errors are counted.
        by: One or more columns of the corpus's manifest or speaker table, by which the errors are broken down.
        strict: Fail if anything has to be left out.
        device: Where the network is trained and scored.
        scheduler: The address of a Dask cluster that computes the features and trains the folds.
        overwrite: Replace another run in `output`.
        progress: Receives progress and remarks.
        keywords: Those of `prepare`, and any recipe setting.

    Returns:
        The `scores`, and the paths `model` and `report`.

    >>> done = pipeline.run("corpus", "out", hidden=[16], epochs=1, min_steps=0, realignments=0, ngram=2)
    >>> done.scores.held_out, done.report.name
    (True, 'report.html')
    """
    from pipeline.base.arrays import find_device
    from pipeline.base.parallel import cluster
    from pipeline.features.config import DEFAULT_FRONT_END
    from pipeline.scoring import protocols
    from pipeline.scoring.groups import require_columns
    from pipeline.training.copies import noise_files
    from pipeline.training.cross_validation import cross_validate
    from pipeline.training.phone_model import train_in
    from pipeline.training.run_folder import Request, RunFolder
    from pipeline.training.teaching import require_teachable
    from pipeline.training.workers import Workers, is_under_torchrun

    if is_under_torchrun():
        raise SettingError("Only train runs under torchrun. Use prepare before it, and score after it.")
    if folds is not None and test:
        raise SettingError("--folds scores every speaker of the corpus, so it does not go with --test.")
    of_store, settings = options.split_off(keywords, options.StoreKeywords)
    front_end, reading = options.split_off(of_store, options.FrontEndKeywords)
    source, reading = options.split_off(reading, options.SourceKeywords)
    choice = chosen_recipe(recipe, settings, adapting=bool(start_from))
    start, workers = options.loaded(start_from) if start_from else None, Workers(find_device(device or "cpu"))
    config = (start.config if start else DEFAULT_FRONT_END).changed(**front_end)

    taught_by, sounds = options.loaded(teacher) if teacher else None, noise_files(options.optional_path(noises))
    reading |= {"untranscribed": True} if taught_by else {}
    paths = Path(corpus), options.optional_path(dev), options.optional_path(test)
    corpora, columns = _read_parts(*paths, folds, reading, progress), [by] if isinstance(by, str) else by
    require_columns(corpora.get("test-store", corpora["store"]).utterances, columns)
    config = with_source(config, source, corpora["store"], progress).on(workers.device)
    _require_front_end(config, start, progress)
    inventory = corpora["store"].inventory
    protocols.choose(protocol, inventory)
    if taught_by:
        require_teachable(taught_by, inventory, corpus)
    if shared := _shared_test_speakers(corpora):
        progress.note(f"Test shares speakers with training or dev ({some(shared)}), so it is not held out.")

    home = RunFolder(Path(output))
    request = Request(choice, start, overwrite, config, inventory.state_count, taught_by, sounds)
    with request.working_folder(home.path) as folder:
        home.require_replaceable([home.report, home.scores])
        with cluster(scheduler):
            speech = _prepare_stores(corpora, home, folder, request, config, strict, progress)
        train_in(folder, speech, request, workers, progress)
        del speech  # Windows cannot move a store that is mapped.

        model = options.loaded(folder.model, device)
        if shared:
            model = _as_trained_on(model, shared, corpora["test-store"].root)
        test_store = folder.path / ("test-store" if test else "store")
        scoring: dict[str, Any] = {"protocol": protocol, "by": columns, "progress": progress}
        if folds is None:
            scores = score(model, test_store, against=None, report=folder.report, **scoring)
        else:
            from pipeline.report.phones import write_system_report  # Matplotlib is slow to import.

            dev_store = folder.path / "dev-store" if dev else None
            with cluster(scheduler):
                scores, scored = cross_validate(
                    home.path, test_store, dev_store, folds, request, workers.device, **scoring
                )
            write_system_report(folder.report, model, scores, replace(scored, path=home.path / "store"), in_folds=True)
            del scored
        folder.write(folder.scores, json.dumps(scores.to_json(), ensure_ascii=False, indent=2) + "\n")
    return FinishedRun(scores, home.model, home.report)


def demo(
    output: options.Output = "demo-output",
    *,
    language: Annotated[
        Literal["english", "catalan"], Option("Catalan trains from transcripts and an IPA lexicon alone.")
    ] = "english",
    recipe: options.PhoneRecipe = None,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
    **settings: Annotated[Any, options.RecipeKeywords],
) -> FinishedRun:
    """Run everything on synthetic voices; needs no data.

    Args:
        output: The run's folder, which also gets the synthetic corpus.
        language: English comes with phone times. Catalan has only transcripts and an IPA lexicon.
        recipe: A recipe's name or TOML file.
        device: Where the network is trained and scored.
        scheduler: The address of a Dask cluster that computes the features.
        overwrite: Replace another run in `output`.
        progress: Receives progress and remarks.
        settings: Any recipe setting.

    Returns:
        The same as `run`.

    >>> pipeline.demo("demo", hidden=[8], epochs=0.1, min_steps=0, realignments=0, ngram=2).scores.held_out
    True
    """
    from pipeline.datasets import synthetic
    from pipeline.store.store import read_header
    from pipeline.text import espeak
    from pipeline.training.run_folder import RunFolder

    choice = chosen_recipe(recipe, settings, adapting=False)
    folder, corpus = RunFolder(Path(output)), Path(output, f"{language}-corpus")
    if not corpus.exists():
        espeak.library()  # Without the extra, fail before the folder is made.
    with folder.locked():
        if not corpus.exists():
            header = read_header(folder.path / "store")
            if folder.has_work and not overwrite and not (header and header.corpus == str(corpus.resolve())):
                raise SettingError(
                    f"{folder.path} holds a run with other speech. Name another folder with -o, or add --overwrite."
                )
            folder.claim()
            synthetic.generate(
                corpus, language=language, speakers=VOICES, sentences_per_speaker=SENTENCES_PER_VOICE, progress=progress
            )
    return run(
        corpus,
        output,
        lexicon=corpus / "lexicon.txt" if language == "catalan" else None,
        recipe=choice,
        device=device,
        scheduler=scheduler,
        overwrite=overwrite,
        progress=progress,
    )


def _read_parts(
    corpus: Path,
    dev: Path | None,
    test: Path | None,
    folds: int | str | None,
    keywords: Mapping[str, Any],
    progress: Progress,
) -> "dict[str, Corpus]":
    """Read a run's corpora, by the names of their stores. Without `test`, the main one gets a test part.

    With `folds` it has no parts, not even its own.
    """
    from pipeline.corpus.reading import read_corpus
    from pipeline.store.splitting import with_test_speakers_marked
    from pipeline.training.cross_validation import scored_in_turn

    reading = options.corpus_options(keywords)

    def read(path: Path, inventory: "Inventory | None" = None) -> "Corpus":
        others = [other for other in (corpus, dev, test) if other and other != path]
        return read_corpus(path, reading, inventory=inventory, sharing_labels=others, progress=progress)

    main = read(corpus)
    if folds is not None:
        scored_in_turn(
            (each.speaker for each in main.utterances if each.times or each.words or not each.speaker), folds
        )
        main = replace(main, utterances=[replace(each, split=None) for each in main.utterances])
    corpora = {"store": main if test or folds else with_test_speakers_marked(main)}
    corpora |= {name: read(path, main.inventory) for name, path in (("dev-store", dev), ("test-store", test)) if path}
    scored = corpora["test-store" if test else "store"].utterances
    for path, needed in (
        (corpus, main.utterances),
        (test or corpus, [u for u in scored if u.split == "test"] or scored),
    ):
        if not any(each.times or each.words for each in needed):
            raise CorpusError(
                f"{path} has no labels or transcripts where run needs them. Use prepare --untranscribed, and then "
                "train with --teacher."
            )
    return corpora


def _require_front_end(config: "FrontEndConfig", start: "Model | None", progress: Progress) -> None:
    """Refuse a front end that is not that of the model to adapt, or whose encoder cannot be loaded."""
    from pipeline.features.encoder import load_encoder

    if start and (given := config.options_unlike(start.config)):
        raise SettingError(f"The model to adapt has {start.config.options_unlike(config)}, not {given}.")
    if config.source and not config.source.path:
        load_encoder(config.source, progress)


def _prepare_stores(
    corpora: "dict[str, Corpus]",
    home: "RunFolder",
    folder: "RunFolder",
    request: "Request",
    config: "FrontEndConfig",
    strict: bool,
    progress: Progress,
) -> "TrainingSpeech":
    """Check that the run may go ahead, and make its stores in `folder`, which is `home` or will take its place."""
    from pipeline.store.planning import plan_store
    from pipeline.training.phone_model import TrainingSpeech

    def plan(each: "Corpus", store: Path) -> "StorePlan":
        """Plan a store. Even with `overwrite`, one that is up to date stays, so that a run can resume on it."""
        try:
            return plan_store(each, store, config=config, strict=strict, overwrite=False)
        except SettingError:
            if not request.overwrite:
                raise
        return plan_store(each, store, config=config, strict=strict, overwrite=True)

    if folder != home:
        for name, each in corpora.items():
            plan_store(each, home.path / name, config=config, strict=strict, overwrite=True)
    plans = {name: plan(each, folder.path / name) for name, each in corpora.items()}
    request.check(folder, _speech_of([plans[name] for name in plans if name != "test-store"], request, folder))
    folder.claim()
    stores = {}
    for name, planned in plans.items():
        prepared = planned.carry_out(progress)
        stores[name] = prepared.store
        at_home = prepared._replace(store=replace(prepared.store, path=home.path / name))
        progress.note("\n".join(at_home.summary()))
    return TrainingSpeech.of(stores["store"], stores.get("dev-store"), request.teacher)


def _speech_of(plans: "list[StorePlan]", request: "Request", folder: "RunFolder") -> str | None:
    """Return the run's digest of its speech from the plans of its training and dev stores; None if it will be new."""
    from pipeline.store.splitting import train_and_dev

    store, dev, *_ = *(plan.current for plan in plans), None
    if store and all(plan.current for plan in plans):
        return request.speech(*train_and_dev(store, dev, has_teacher=bool(request.teacher))[:2])
    return folder.record.speech if folder.record.stores == [plan.digest for plan in plans] else None


def _shared_test_speakers(corpora: "dict[str, Corpus]") -> list[str]:
    """Return the speakers of a separate test corpus that the training or dev corpus has too."""
    from pipeline.training.phone_model import shared_speakers

    if not (test := corpora.get("test-store")):
        return []
    used = (u.speaker for each in corpora.values() if each is not test for u in each.utterances if u.split != "test")
    tested = [u for u in test.utterances if u.split == "test"] or test.utterances
    return shared_speakers((u.speaker for u in tested), used)


def _as_trained_on(model: "Model", speakers: list[str], corpus: Path) -> "Model":
    """Mark `speakers` of `corpus` as trained on. A name counts within one corpus, and a run's corpora are one."""
    from pipeline.base.provenance import SpeechRecord
    from pipeline.scoring.held_out import record_in

    trained_on = model.provenance.train + record_in(corpus, SpeechRecord(speakers, [], [], 0))
    return replace(model, provenance=replace(model.provenance, train=trained_on))
