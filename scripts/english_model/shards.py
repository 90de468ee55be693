"""Stores of about twenty minutes each, so that every core can prepare and label speech in a process of its own."""

import csv
import hashlib
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import kaldialign
import numpy as np

import pipeline
from english_model.corpora import ALIGNED, NOT_SPEECH, Clip, Source
from pipeline.base.arrays import HOST
from pipeline.base.messages import SILENT, Progress
from pipeline.base.phones import ENGLISH, IGNORED, FrameLabels, PhoneSpans
from pipeline.decode.alignment import AlignmentGraph
from pipeline.features.config import FeatureSource
from pipeline.features.paired import paired
from pipeline.model.inference import align
from pipeline.model.model import Model
from pipeline.scoring.evaluation import evaluate
from pipeline.store.store import Store, StoredUtterance, open_store, read_header
from pipeline.training.batches import SoftTargets
from pipeline.training.copies import distorted_copies, encoder_rows
from pipeline.training.joining import JoinedStore
from pipeline.training.recipe import Recipe
from pipeline.training.teaching import TOP_STATES, teach

_LOWEST_SCORE = 1.1
"""Raters give 2 for a right phone, 1 for a heavy accent and 0 for a wrong one."""

Ratings = Mapping[str, Sequence[tuple[str, float]]]
Labelled = dict[str, tuple[FrameLabels, SoftTargets]]
"""The labels and soft targets of the utterances that could be aligned, by name."""


class Shard(NamedTuple):
    """A store at `path`, made of some clips of a source, or of the whole of a `corpus`."""

    path: Path
    source: Source
    labels: Path | None = None
    corpus: Path | None = None

    @property
    def is_transcribed(self) -> bool:
        return bool(self.corpus or self.source.clips[0].text)


def shards_of(source: Source, data: Path, folder: Path) -> Iterator[Shard]:
    """Deal a source's clips into shards. Each is named for its content, so a changed corpus is prepared anew."""
    labels = data / "librispeech/alignments/train.mlf.gz" if source.name == ALIGNED else None
    count = -(-len(source.clips) // source.shard_clips)
    for number in range(count):
        clips = source.clips[number::count]
        digest = hashlib.sha256(ascii(clips).encode()).hexdigest()[:8]
        yield Shard(folder / f"{source.name}-{number}-{digest}", source._replace(clips=clips), labels)


def dev_shards(data: Path, folder: Path) -> list[Shard]:
    """The three dev sets. Only the first has timed labels."""
    labels = {"librispeech": data / "librispeech/alignments/dev.mlf.gz"}
    return [
        Shard(folder / f"{Path(name).name}-dev", Source(name, [], 1, 0), labels.get(name), data / name / "dev")
        for name in ("librispeech", "everyday/crowd", "everyday/learners")
    ]


def _keep_to_one_core() -> None:
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"


def prepare(shard: Shard) -> str:
    """Make the shard's store, in a worker process. Return why that failed, if it did."""
    if read_header(shard.path):
        return ""
    _keep_to_one_core()
    corpus = shard.corpus or shard.path.parent / "manifests" / shard.path.name / "clips.csv"
    if not shard.corpus:
        corpus.parent.mkdir(parents=True, exist_ok=True)
        with corpus.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([Clip._fields, *shard.source.clips])
    options = {"phones": "english", "transcripts": "words"} if shard.is_transcribed else {"untranscribed": True}
    try:
        pipeline.prepare(corpus, shard.path, labels=[shard.labels] if shard.labels else [], **options)
    except Exception as error:  # One shard must not cost the whole build.
        return f"{shard.path.name}: {error!r}"
    return ""


def opened(shard: Shard) -> Store:
    """Open the shard's store, with names that no other shard has. What is not speech is labelled as silence."""
    store = open_store(shard.path, allow_stale=True)

    def named(number: int, utterance: StoredUtterance) -> StoredUtterance:
        utterance = replace(utterance, name=f"{shard.path.name}/{number}")
        if shard.source.name != NOT_SPEECH:
            return utterance
        phones = PhoneSpans(*np.array([[0], [len(utterance.frames)], [ENGLISH.silence]]))
        return replace(utterance, detail="states", labels=FrameLabels(phones.even_states(phones.end[0]), phones))

    return store.only(named(*each) for each in enumerate(store.utterances))


def joined(stores: Sequence[Store], weights: Sequence[float] = ()) -> Store:
    """Join stores from `opened`, and keep their utterances' names."""
    utterances = [utterance for store in stores for utterance in store.utterances]
    member_of = {utterance.name: number for number, store in enumerate(stores) for utterance in store.utterances}
    first, weights = stores[0], weights or [1] * len(stores)
    return JoinedStore(
        first.path.parent, "", ENGLISH, first.frames[:0], utterances, "", first.config, stores, weights, member_of
    )


def copy_ahead(some: Sequence[Shard], recipe: Recipe, noises: tuple[Path, ...], folder: Path) -> None:
    """Make distorted copies in a process of their own, with the processor time that the other stages leave."""
    os.nice(19)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # An exception ends the workers too.
    speech = joined(list(map(opened, some)))
    distorted_copies(speech, recipe.augmentation.copies, recipe.seed, noises, folder)


def with_encoder(store: Store, source: FeatureSource, work: Path, progress: Progress = SILENT) -> Store:
    """Return the store with the encoder's rows, which are computed unless the `work` folder has them."""
    store = replace(store, config=store.config.changed(source=source))
    rows = encoder_rows(store, work / "rows", progress)
    return store.only(
        replace(u, frames=paired(u.frames, rows[u.name], source.frames_per_row)) for u in store.utterances
    )


_loaded = lru_cache(maxsize=1)(Model.load)


def label(teacher_file: Path, recipe: Recipe, work: Path, job: tuple[Shard, Ratings]) -> Labelled | str:
    """Have the teacher label a shard, in a worker process. Return why that failed, if it did."""
    _keep_to_one_core()
    (shard, ratings), teacher = job, _loaded(teacher_file)
    store = opened(shard)
    if shard.source.name == NOT_SPEECH:
        return {each.name: (each.labels, without_teacher(each.labels)) for each in store.utterances}
    if teacher.config.source:
        store = with_encoder(store, teacher.config.source, work)
    if ratings:
        store = store.only(_as_rated(each, teacher, ratings) for each in store.utterances)
    try:
        taught = teach(teacher, {"train": store}, recipe, work / "taught", HOST, SILENT)
    except Exception as error:  # One shard must not cost the whole build.
        return f"{shard.path.name}: {error!r}"
    utterances = taught.labelled.stores["train"].utterances
    cuts = np.cumsum([len(each.frames) for each in utterances])[:-1]
    soft = map(SoftTargets, *(np.split(column, cuts) for column in taught.soft_targets), strict=True)
    return {each.name: (each.labels, targets) for each, targets in zip(utterances, soft, strict=True)}


def phone_error_rate(model_file: Path, work: Path, shard: Shard) -> float:
    """Score a model on a dev set."""
    model, store = Model.load(model_file), opened(shard)
    source = model.config.source
    return evaluate(model, with_encoder(store, source, work) if source else store).scores.phone_error_rate


def without_teacher(labels: FrameLabels) -> SoftTargets:
    """Soft targets that leave the labels as they are."""
    classes = np.tile(np.arange(TOP_STATES, dtype=np.int16), (len(labels.states), 1))
    return SoftTargets(classes, np.ones(classes.shape, np.uint8), np.zeros(len(classes), np.float16))


def _as_rated(utterance: StoredUtterance, teacher: Model, ratings: Ratings) -> StoredUtterance:
    """Align a learner's text. Phones that the raters found wrong get no label, so the teacher says what it hears there.

    The others keep theirs even where the teacher doubts them, as it would doubt most of a young child's.
    """
    text = AlignmentGraph(utterance.words or (), ENGLISH, allow_untranscribed=False)
    if len(utterance.frames) < text.fewest_frames or not (found := align(teacher.classifier, text, utterance.frames)):
        return utterance
    states, phones = found.labels
    rated = ratings.get(Path(utterance.excerpt.path).stem, [])
    spoken = np.flatnonzero((phones.phone != ENGLISH.silence) & (phones.phone != IGNORED))
    aligned = [{"ax": "ah", "axr": "er"}.get(name, name) for name in np.array(ENGLISH.phones)[phones.phone[spoken]]]
    spans, scores, phone = iter(spoken), (score for _, score in rated), phones.phone.copy()
    for theirs, ours in kaldialign.align([name.rstrip("012").lower() for name, _ in rated], aligned, ""):
        span, score = next(spans) if ours else None, next(scores) if theirs else _LOWEST_SCORE
        if span is not None and score < _LOWEST_SCORE:
            phone[span] = IGNORED
    is_open = np.append(phone, IGNORED)[phones.index_of_frames(len(states))] == IGNORED
    labels = FrameLabels(np.where(is_open, IGNORED, states), phones._replace(phone=phone))
    return replace(utterance, detail="states", labels=labels)
