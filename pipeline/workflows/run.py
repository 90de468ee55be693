"""The whole job on one corpus: prepare, split by speaker, train, score and report."""

import json
from pathlib import Path
from typing import NamedTuple

from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.reading import read_corpus
from pipeline.corpus.records import Corpus
from pipeline.corpus.split import with_test_split
from pipeline.devices import HOST, Device
from pipeline.errors import SettingError
from pipeline.features.logmel import BANDS
from pipeline.files import write_text
from pipeline.model import Model
from pipeline.phones import Inventory
from pipeline.progress import SILENT, Progress
from pipeline.scoring import protocols
from pipeline.scoring.results import Scores
from pipeline.training.recipe import Recipe
from pipeline.training.run_folder import RunFolder
from pipeline.training.team import Team, is_under_torchrun
from pipeline.workflows.prepare import store_corpus
from pipeline.workflows.score import score
from pipeline.workflows.train import train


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
    recipe: Recipe | None = None,
    start_from: Model | None = None,
    protocol: str = "default",
    bands: int = BANDS,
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

    folder = RunFolder(output)
    folder.claim()
    for name, each in corpora.items():
        prepared = store_corpus(each, output / name, bands=bands, strict=strict, overwrite=overwrite, progress=progress)
        progress.note("\n".join(prepared.summary()))
    dev_store = output / "dev-store" if dev else None
    model = train(
        output / "store",
        output,
        dev=dev_store,
        recipe=recipe,
        start_from=start_from,
        team=Team(device),
        overwrite=overwrite,
        progress=progress,
    )

    test_store = output / ("test-store" if test else "store")
    scores = score(
        model.on(device), test_store, protocol=protocol, report=folder.report, overwrite=overwrite, progress=progress
    )
    write_text(folder.scores, json.dumps(scores.to_json(), ensure_ascii=False, indent=2) + "\n")
    return FinishedRun(scores, folder.model, folder.report)
