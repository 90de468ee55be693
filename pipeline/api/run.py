"""The whole job on one corpus: prepare, split by speaker, train, score and report."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from pipeline.api.score import score
from pipeline.base.arrays import HOST, Device
from pipeline.base.errors import SettingError
from pipeline.base.messages import SILENT, Progress, some
from pipeline.base.phones import Inventory
from pipeline.base.provenance import SpeechRecord
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.reading import read_corpus
from pipeline.corpus.records import Corpus
from pipeline.datasets import synthetic
from pipeline.features.config import DEFAULT_FRONT_END
from pipeline.model.model import Model
from pipeline.scoring import protocols
from pipeline.scoring.held_out import record_in
from pipeline.scoring.results import Scores
from pipeline.store.planning import StorePlan, plan_store
from pipeline.store.splitting import train_and_dev, with_test_split
from pipeline.store.store import read_header
from pipeline.training.phone_model import TrainingSpeech, shared_speakers, train_in
from pipeline.training.recipe import Recipe, RecipeChoice
from pipeline.training.run_folder import Request, RunFolder
from pipeline.training.workers import Workers, is_under_torchrun


class FinishedRun(NamedTuple):
    scores: Scores
    model: Path
    report: Path


def run(
    corpus: Path,
    output: Path,
    options: CorpusOptions | None = None,
    *,
    dev: Path | None = None,
    test: Path | None = None,
    recipe: Recipe | RecipeChoice | None = None,
    start_from: Model | None = None,
    protocol: str = "default",
    front_end: Mapping[str, float | None] | None = None,
    device: Device = HOST,
    strict: bool = False,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> FinishedRun:
    """Dev and test speakers come from `dev` and `test`, from the corpus's own split, or are held out of it."""
    if is_under_torchrun():
        raise SettingError("Only train runs under torchrun. Use prepare before it, and score after it.")

    def read(path: Path, inventory: Inventory | None = None) -> Corpus:
        others = [other for other in (corpus, dev, test) if other and other != path]
        return read_corpus(
            path, options or CorpusOptions(), inventory=inventory, sharing_labels=others, progress=progress
        )

    main = read(corpus)
    protocols.choose(protocol, main.inventory)
    corpora = {"store": main if test else with_test_split(main)}
    for name, path in (("dev-store", dev), ("test-store", test)):
        if path:
            corpora[name] = read(path, inventory=main.inventory)

    config = (start_from.config if start_from else DEFAULT_FRONT_END).changed(**front_end or {})
    if start_from and (given := config.options_unlike(start_from.config)):
        raise SettingError(f"The model to adapt has {start_from.config.options_unlike(config)}, not {given}.")
    test_name = "test-store" if test else "store"
    if shared := _heard_test_speakers(corpora):
        progress.note(f"Test shares speakers with training or dev ({some(shared)}), so it is not held out.")

    def plan(each: Corpus, store: Path) -> StorePlan:
        """Even with `overwrite`, a store that is up to date stays, so that an interrupted run can resume on it."""
        try:
            return plan_store(each, store, config=config, strict=strict, overwrite=False)
        except SettingError:
            if not overwrite:
                raise
        return plan_store(each, store, config=config, strict=strict, overwrite=True)

    home = RunFolder(output)
    request = Request(recipe or RecipeChoice(), start_from, overwrite, config, main.inventory.state_count)
    with request.working_folder(output) as folder:
        home.require_replaceable([home.report, home.scores])
        if folder != home:
            for name, each in corpora.items():
                plan_store(each, output / name, config=config, strict=strict, overwrite=True)
        plans = {name: plan(each, folder.path / name) for name, each in corpora.items()}
        request.check(folder, _speech_of([plans[name] for name in plans if name != "test-store"], request, folder))

        folder.claim()
        stores = {}
        for name, planned in plans.items():
            prepared = planned.carry_out(progress)
            stores[name] = prepared.store
            progress.note("\n".join(prepared._replace(store=replace(prepared.store, path=output / name)).summary()))
        train_in(
            folder, TrainingSpeech.of(stores["store"], stores.get("dev-store")), request, Workers(device), progress
        )
        stores.clear()  # Windows cannot move a store that is mapped.
        del prepared, plans, planned

        model = Model.load(folder.model).on(device)
        if shared:
            model = _having_heard(model, shared, corpora["test-store"].root)
        scores = score(model, folder.path / test_name, protocol=protocol, report=folder.report, progress=progress)
        folder.write(folder.scores, json.dumps(scores.to_json(), ensure_ascii=False, indent=2) + "\n")
    return FinishedRun(scores, home.model, home.report)


def _speech_of(plans: list[StorePlan], request: Request, folder: RunFolder) -> str | None:
    """The run's digest of its speech, given the plans of its training and dev stores, or None if it will be new."""
    store, dev, *_ = *(plan.current for plan in plans), None
    if store and all(plan.current for plan in plans):
        return request.speech(*train_and_dev(store, dev)[:2])
    return folder.record.speech if folder.record.stores == [plan.digest for plan in plans] else None


def _heard_test_speakers(corpora: dict[str, Corpus]) -> list[str]:
    """The speakers of a separate test corpus that the training or dev corpus has too."""
    if not (test := corpora.get("test-store")):
        return []
    heard = (u.speaker for each in corpora.values() if each is not test for u in each.utterances if u.split != "test")
    tested = [u for u in test.utterances if u.split == "test"] or test.utterances
    return shared_speakers((u.speaker for u in tested), heard)


def _having_heard(model: Model, speakers: list[str], corpus: Path) -> Model:
    """The model for scoring. A name counts only within one corpus, and the corpora of one run are parts of one."""
    trained_on = model.provenance.train + record_in(corpus, SpeechRecord(speakers, [], [], 0))
    return replace(model, provenance=replace(model.provenance, train=trained_on))


VOICES = 24
SENTENCES_PER_VOICE = 15


def demo(
    output: Path,
    *,
    language: Literal["english", "catalan"] = "english",
    recipe: Recipe | RecipeChoice | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> FinishedRun:
    """English comes with phone times. Catalan has only transcripts and an IPA lexicon."""
    folder, corpus = RunFolder(output), output / f"{language}-corpus"
    with folder.locked():
        if not corpus.exists():
            header = read_header(output / "store")
            if folder.has_work and not overwrite and not (header and header.corpus == str(corpus.resolve())):
                raise SettingError(
                    f"{output} holds a run with other speech. Name another folder with -o, or add --overwrite."
                )
            folder.claim()
            synthetic.generate(
                corpus, language=language, speakers=VOICES, sentences_per_speaker=SENTENCES_PER_VOICE, progress=progress
            )
    options = CorpusOptions(lexicon=corpus / "lexicon.txt" if language == "catalan" else None)
    return run(corpus, output, options, recipe=recipe, overwrite=overwrite, progress=progress)
