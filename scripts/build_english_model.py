"""Build the models `english-large` and `english` from the corpora that docs/english-model.md lists.

The same command resumes. A stage whose settings have changed is trained anew, and so are those after it.
"""

import argparse
import hashlib
import json
import multiprocessing
import resource
import shutil
import time
import tomllib
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np
from english_model import corpora, shards
from english_model.editing import Example, edited
from english_model.shards import Labelled, Shard

from pipeline.base.arrays import find_device
from pipeline.base.messages import Progress, duration
from pipeline.base.parallel import parallel_map
from pipeline.base.phones import ENGLISH
from pipeline.base.provenance import SpeechRecord
from pipeline.features.config import DEFAULT_FRONT_END, FeatureSource
from pipeline.features.encoder import choose_encoder, load_encoder
from pipeline.model.model import BUNDLED_MODEL, Model
from pipeline.store.store import Store
from pipeline.training.batches import SoftTargets
from pipeline.training.copies import Copies, distorted_copies, noise_files
from pipeline.training.joining import by_store
from pipeline.training.phone_classifier import Inputs, Trained, train_classifier
from pipeline.training.phone_model import provenance_of
from pipeline.training.recipe import Recipe, choose_recipe
from pipeline.training.tuning import build_recognizer, calibrated, estimate_language_model
from pipeline.training.workers import Workers

ENCODER, LAYERS = "facebook/wav2vec2-base-960h", (7, 9)
STAGES = ("aligner", "english-large", "english")
MOST_MEGABYTES = {"english-large": 5, "english": 16}
_TUNING_FRAMES = 40_000
"""Of each dev set, so that all count alike."""


class Log(Progress):
    """Prints remarks, and progress every few seconds, with the seconds since the start."""

    def __init__(self) -> None:
        self._began = self._shown = time.monotonic()

    def note(self, message: str) -> None:
        self._shown = time.monotonic()
        print(f"{self._shown - self._began:6.1f} s  {message}", flush=True)

    def advance(self, task: str, done: float, total: float, detail: str = "") -> None:
        if time.monotonic() - self._shown > 10:
            self.note(f"{task}: {done / total:.0%} {detail}")


class Build:
    """The stages of a build. Each keeps its results in the work folder."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.root, self.work, self.log = options.corpora.resolve(), options.work.resolve(), Log()
        self.data, self.output = (options.data or self.root / "data").resolve(), options.output
        self.device_name, self.noises = options.device, noise_files(self.root / corpora.NOISES)
        self.recipes = {stage: _recipe(stage, options.set) for stage in STAGES}
        self.teacher: Path | None = options.teacher
        self.background = ThreadPoolExecutor(1)
        self.scores: list[Future[None]] = []
        self.copier: BaseProcess | None = None

    def run(self, last_stage: str) -> None:
        loading = self.background.submit(self.loaded_encoder)
        self.prepare()
        self.source = loading.result()
        self.device = find_device(self.device_name)
        if last_stage == "prepare":
            return
        if last_stage == "english" and self.recipes["english"].augmentation.copies:
            job = self.taught, self.recipes["english"], self.noises, self.work / "copies"
            self.copier = multiprocessing.get_context("spawn").Process(target=shards.copy_ahead, args=job)
            self.copier.start()
        try:
            self.train_until(last_stage)
        finally:
            if self.copier:
                self.copier.terminate()
        for score in self.scores:
            score.result()

    @property
    def transcribed(self) -> list[Shard]:
        return [shard for shard in self.train if shard.is_transcribed or shard.source.name == corpora.NOT_SPEECH]

    @property
    def taught(self) -> list[Shard]:
        """The speech of `english`. A teacher that only aligns is no guide to untranscribed speech."""
        return self.train if self.recipes["english"].targets.teacher_share else self.transcribed

    def loaded_encoder(self) -> FeatureSource | None:
        source = Model.load(self.teacher).config.source if self.teacher else choose_encoder(ENCODER, LAYERS, self.log)
        if source:
            load_encoder(source := replace(source, device=find_device(self.device_name)))
        return source

    def train_until(self, last_stage: str) -> None:
        if self.source:
            everything = shards.with_encoder(self.speech(self.train + self.dev), self.source, self.work, self.log)
            self.encoded = {store.path: store for store in by_store(everything)}
            self.log.note("Ran the encoder.")
        if not (teacher := self.teacher):
            teacher = self.model("aligner", [shard for shard in self.train if shard.labels], None)
            if last_stage != "aligner":
                teacher = self.model("english-large", self.transcribed, teacher)
        if last_stage == "english":
            self.model("english", self.taught, teacher)

    def prepare(self) -> None:
        folder = self.work / "stores"
        folder.mkdir(parents=True, exist_ok=True)
        sources = corpora.sources(self.root, self.data, self.work / "sounds")
        train = [shard for source in sources for shard in shards.shards_of(source, self.data, folder)]
        self.dev = shards.dev_shards(self.data, folder)
        self.log.note(f"Listed {sum(len(source.clips) for source in sources):,} clips, in {len(train)} shards.")
        failures = list(parallel_map(shards.prepare, self.dev + train, local="processes"))
        for failure in filter(None, failures):
            self.log.note(f"LEFT OUT {failure}")
        self.train = [shard for shard, failure in zip(train, failures[len(self.dev) :], strict=True) if not failure]
        self.stores = {shard.path: shards.opened(shard) for shard in self.train + self.dev}
        for source in sources:
            own = [self.stores[shard.path] for shard in self.train if shard.source.name == source.name]
            count, hours = sum(len(store.utterances) for store in own), sum(store.hours for store in own)
            self.log.note(f"{source.name}: {count:,} of {len(source.clips):,} clips, {duration(hours)}.")

    def speech(self, some: Sequence[Shard], *, encoded: bool = False) -> Store:
        stores = self.encoded if encoded else self.stores
        return shards.joined([stores[shard.path] for shard in some], [shard.source.weight for shard in some])

    def copies(self, stage: str, some: Sequence[Shard]) -> Copies:
        recipe, speech = self.recipes[stage], self.speech(some, encoded=stage != "english")
        if not (count := recipe.augmentation.copies):
            return {}
        if stage == "english" and self.copier:
            self.copier.join()
        copies = distorted_copies(speech, count, recipe.seed, self.noises, self.work / "copies", self.log)
        self.log.note(f"{stage}: has its distorted copies.")
        return copies

    def labels(self, teacher: Path, recipe: Recipe, some: Sequence[Shard]) -> Labelled:
        ratings = corpora.phone_ratings(self.root)
        jobs = [(shard, ratings if shard.source.name == corpora.LEARNERS else {}) for shard in some]
        labelled: Labelled = {}
        lost: Counter[str] = Counter()
        results = parallel_map(partial(shards.label, teacher, recipe, self.work), jobs, local="processes")
        for done, (shard, result) in enumerate(zip(some, results, strict=True), 1):
            if isinstance(result, str):
                self.log.note(f"LEFT OUT {result}")
                result = {}
            labelled |= result
            lost[shard.source.name] += len(self.stores[shard.path].utterances) - len(result)
            self.log.advance("Labelling", done, len(some))
        self.log.note(f"Labelled {len(labelled):,} utterances. Misfits: {dict(+lost)}.")
        return labelled

    def model(self, stage: str, some: Sequence[Shard], teacher: Path | None) -> Path:
        """Train a stage's model, unless the work folder has it, and return its file."""
        digests = [(self.stores[shard.path].digest, shard.source.weight) for shard in some]
        origin = Model.load(teacher).digest() if teacher else self.source.sha256
        key = [self.recipes[stage].model_dump(mode="json"), digests, origin]
        file = self.work / f"{stage}-{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:8]}.safetensors"
        if not file.exists():
            checkpoint = file.with_suffix(".checkpoint")
            self.trained(stage, some, teacher, checkpoint).save(file, half_precision=True)
            checkpoint.unlink(missing_ok=True)
        if stage in MOST_MEGABYTES:
            self.output.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, self.output / f"{stage}.safetensors")
            self.log.note(f"{stage}: {file.stat().st_size / 1e6:.2f} MB, of at most {MOST_MEGABYTES[stage]}.")
            self.scores.append(self.background.submit(self.score, stage, file))
        return file

    def score(self, stage: str, file: Path) -> None:
        for shard in self.dev:
            rate = shards.phone_error_rate(file, self.work, shard)
            self.log.note(f"{stage}: {rate:.2f}% phone errors on {shard.source.name}/dev.")

    def trained(self, stage: str, some: Sequence[Shard], teacher: Path | None, checkpoint: Path) -> Model:
        recipe, encoded = self.recipes[stage], stage != "english"
        dev_shards = self.dev if teacher else self.dev[:1]
        train = self.speech(some, encoded=encoded)
        dev = self.speech(dev_shards, encoded=encoded)
        dev = dev.only(each for store in by_store(dev) for each in store.sample(_TUNING_FRAMES).utterances)
        inputs, soft = Inputs.fit(train, recipe), None
        labelled = self.labels(teacher, recipe, [*dev_shards, *some]) if teacher else {}
        copies = self.copies(stage, some)
        if labelled:
            train, dev = _with_labels(train, labelled), _with_labels(dev, labelled)
            targets = [labelled[utterance.name][1] for utterance in train.utterances]
            if copies and not encoded:
                names = [each.name for each in train.utterances]
                examples = list(map(Example, train.utterances, targets, map(copies.get, names), strict=True))
                utterances, targets, own = zip(*edited(examples, np.random.default_rng(recipe.seed)), strict=True)
                train, copies = train.only(utterances), dict(zip(names, own, strict=True))
            soft = SoftTargets(*map(np.concatenate, zip(*targets, strict=True)))
        architecture = recipe.architecture(inputs.full.size, ENGLISH.state_count)
        self.log.note(f"{stage}: training {architecture} on {duration(train.hours)}.")
        classifier, history = train_classifier(
            train,
            dev,
            inputs,
            recipe,
            is_weighted=True,
            soft_targets=soft,
            copies=copies,
            checkpoint=checkpoint,
            workers=Workers(self.device),
            progress=self.log,
        )
        self.log.note(f"{stage}: trained. {', '.join(f'{key} {value:.4g}' for key, value in history[-1].items())}.")

        classifier = calibrated(classifier, dev).classifier
        varied = {shard.path for shard in some if shard.source.is_varied}
        texts = train.only(each for store in by_store(train) if store.path in varied for each in store.utterances)
        recognizer = build_recognizer(classifier, estimate_language_model(texts, recipe.decoding.ngram), dev, self.log)
        classifier = inputs.widened(classifier)
        trained_on, tuned_on = (SpeechRecord.of(each.utterances, each.hours) for each in (train, dev))
        forebears = [Model.load(teacher)] if teacher else []
        provenance = provenance_of(Trained(classifier, history), recipe, trained_on, tuned_on, forebears)
        self.log.note(f"{stage}: tuned. {recognizer}.")
        return Model(ENGLISH, classifier, recognizer, provenance)


def _with_labels(store: Store, labelled: Labelled) -> Store:
    return store.only(
        replace(each, labels=labelled[each.name][0]) for each in store.utterances if each.name in labelled
    )


def _recipe(stage: str, assignments: Iterable[str]) -> Recipe:
    """Read a stage's recipe with its `--set` changes, and refuse one whose weights alone would be too large."""
    settings = tomllib.loads("\n".join(assignments))
    if unknown := settings.keys() - set(STAGES):
        raise SystemExit(f"--set names no stage in {', '.join(unknown)}. The stages are {', '.join(STAGES)}.")
    source = None if stage == "english" else FeatureSource(768 * len(LAYERS), 2, ENCODER, LAYERS)
    file = Path(__file__).with_name("english_model") / f"{stage}.toml"
    recipe = choose_recipe(file, settings.get(stage)).recipe(source=source)
    inputs = recipe.front_end(DEFAULT_FRONT_END.changed(source=source)).inputs
    shapes = recipe.architecture(inputs, ENGLISH.state_count).layer_shapes()
    megabytes = 2 * sum((shape.inputs + 1) * shape.outputs for shape in shapes) / 1e6
    print(f"{stage}: the weights will take {megabytes:.2f} MB, and the trigram and provenance up to 1.1 MB more.")
    if megabytes > MOST_MEGABYTES.get(stage, np.inf):
        raise SystemExit(f"{stage} may take at most {MOST_MEGABYTES[stage]} MB.")
    return recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder that holds the corpora")
    parser.add_argument("work", type=Path, help="a folder for about 35 GB of features and checkpoints")
    parser.add_argument("--data", type=Path, help="the benchmarks' data [default: CORPORA/data]")
    parser.add_argument("--output", type=Path, default=BUNDLED_MODEL.parent, help="[default: the package]")
    parser.add_argument("--device", default="cpu", help="where the encoder runs and the networks are trained")
    parser.add_argument("--teacher", type=Path, metavar="FILE", help="build only english, with this model as teacher")
    parser.add_argument("--until", choices=["prepare", *STAGES], default="english", help="the last stage")
    parser.add_argument("--set", action="append", default=[], metavar="STAGE.SETTING=VALUE", help="in TOML")
    options = parser.parse_args()
    # Every mapped file holds a descriptor, and there is one for each ten minutes of features.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16384) if most > 0 else 10240, most))
    Build(options).run(options.until)


if __name__ == "__main__":
    main()
