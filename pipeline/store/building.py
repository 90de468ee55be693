"""Computing a corpus's frames and labels into a store."""

import hashlib
import os
import shutil
from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.base.arrays import Bytes, Floats, Ints
from pipeline.base.errors import AudioError, CorpusError, SettingError
from pipeline.base.messages import SILENT, LeftOut, Progress
from pipeline.base.parallel import is_on_cluster, parallel_map
from pipeline.base.phones import IGNORED, STATES_PER_PHONE, FrameLabels, PhoneSpans
from pipeline.base.provenance import fingerprint_of
from pipeline.corpus.records import USUAL_COVERAGE, Corpus, LabelsEnd, PhoneTimes, Recording, Utterance
from pipeline.features.config import DEFAULT_FRONT_END, FrontEndConfig
from pipeline.features.encoder import load_encoder
from pipeline.features.paired import PairedFrames, joined
from pipeline.features.reading import read_frames, sample_blocks
from pipeline.store.own_features import OwnFeatures
from pipeline.store.sources import SourceFile
from pipeline.store.store import (
    FEATURES,
    STORE_VERSION,
    Detail,
    Excerpt,
    Origin,
    Store,
    StoredUtterance,
    stored_words,
    with_frames,
    with_rows,
    write_store,
)
from pipeline.text.transcripts import Word, is_same_text

_Version1Word = namedtuple("Word", ("spelling", "pronunciations"))  # type: ignore[name-match]

_SPEECH_RANGE_DB, _ABOVE_NOISE_DB = 20.0, 6.0
_PADDED_RANGE_DB = 12.0
"""An empty label may mean silence, so only louder sound contradicts it."""
_LEAST_SPEECH_FRAMES, _AMPLE_SPEECH_FRAMES, _LEAST_SPEECH_SHARE = 15, 200, 0.05
_MOST_BATCHED_FRAMES = 12_000
"""A longer utterance is not decoded ahead, but read as the encoder goes."""


def hash_recordings(corpus: Corpus) -> dict[Path, SourceFile]:
    paths = list(dict.fromkeys(utterance.recording.path for utterance in corpus.utterances))
    return dict(zip(paths, parallel_map(SourceFile.of, paths, portable=True), strict=True))


def origin_of(corpus: Corpus, recordings: dict[Path, SourceFile]) -> Origin:
    """Every file that the store rests on, as it is now."""

    def hashed(paths: Iterable[Path]) -> list[SourceFile]:
        return [SourceFile.of(path) for path in dict.fromkeys(paths) if path.is_file() and os.access(path, os.R_OK)]

    files, guesses, search = corpus.inputs
    return Origin(sources=[*recordings.values(), *hashed(files)], guesses=hashed(guesses), search=search)


def content_digest(
    corpus: Corpus,
    sources: dict[Path, SourceFile],
    config: FrontEndConfig,
    version_1: Path | None = None,
    own_features: str = "",
) -> str:
    """Return a hash that is the same for two corpora exactly when they give the same store, wherever they lie.

    With `version_1`, the folder of a store of that format, the digest is that store's if the corpus is unchanged.
    `own_features` is the hash of the user's features, if the store takes those.
    """
    version, stored = (1, stored_words(version_1)) if version_1 else (STORE_VERSION, {})
    # Version 1 varied only the bands, and the digests of its stores must come out as they did.
    is_usual = not config.options_unlike(DEFAULT_FRONT_END.changed(bands=config.bands))
    settings = config.bands if is_usual else config.frame_settings()
    digest = hashlib.sha256(repr((version, settings, corpus.inventory.phones)).encode())
    if source := config.source:
        digest.update(repr((source.width, source.frames_per_row, source.layers, source.sha256, own_features)).encode())
    for utterance in corpus.utterances:
        recording = utterance.recording
        stretch = (sources[recording.path].sha256, recording.channel, utterance.start_s, utterance.end_s)
        words = _version_1_words(utterance, stored.get(utterance.name)) if version_1 else utterance.words
        digest.update(repr((utterance.name, utterance.speaker, utterance.split, stretch, words)).encode())
        for column in vars(utterance.times).values() if utterance.times else ():
            digest.update(b"none" if column is None else column.tobytes())
        if utterance.model_labelled:
            digest.update(b"model-labelled")
    return digest.hexdigest()


def _version_1_words(utterance: Utterance, stored: Sequence[Word] | None) -> tuple[object, ...] | None:
    """The words as version 1 hashed them. The `stored` ones stand in for today's reading of the same text."""
    words: Sequence[Word] = utterance.words or ()
    if stored and is_same_text(stored, words, utterance.text or ""):
        words = stored
    return tuple(_Version1Word(word.spelling, word.reference) for word in words) or None


def fill_store(
    folder: Path,
    corpus: Corpus,
    sources: dict[Path, SourceFile],
    *,
    digest: str,
    config: FrontEndConfig,
    progress: Progress,
) -> dict[str, tuple[int, int]]:
    """Write all but `FEATURES`, and return the fingerprint and frame count of each stored utterance, by its name.

    What is wrong with the others is added to the corpus's findings.
    """
    names: dict[str, tuple[int, int]] = {}
    faults: list[LeftOut] = []

    def usable() -> Iterator[StoredUtterance]:
        for done, (stored, fault) in enumerate(_compute_all(corpus.utterances, sources, config), 1):
            if fault:
                faults.append(fault)
            if stored:
                names[stored.name] = stored.fingerprint, len(stored.frames)
                yield stored
            progress.advance("Computing features", done, len(corpus.utterances))

    origin = origin_of(corpus, sources)
    write_store(
        folder, usable(), corpus=corpus.root, digest=digest, config=config, inventory=corpus.inventory, origin=origin
    )
    add_faults(corpus, faults, set(names))
    return names


def add_features(
    folder: Path,
    output: Path,
    corpus: Corpus,
    stored: Mapping[str, tuple[int, int]],
    config: FrontEndConfig,
    earlier: Store | None,
    progress: Progress,
) -> None:
    """Write the encoder's or the user's features of the `stored` utterances into the `folder` that becomes `output`.

    An encoder's grow in a file beside `output`, so that an interrupted command carries on from its last whole
    utterance. Those that the `earlier` store holds for the same samples are copied.
    """
    source = config.source
    assert source
    counts = [source.row_count(length) for _, length in stored.values()]
    ends = np.cumsum([0, *counts]) * source.width * np.dtype(source.dtype).itemsize
    file, output = folder / FEATURES, output.resolve()
    if source.encoder:
        key = hashlib.sha256(repr((source.sha256, source.layers, list(stored.values()))).encode()).hexdigest()
        file = output.with_name(f".{output.name}.features-{key[:16]}")
        for other in output.parent.iterdir():
            if other != file and other.name[:-16] == file.name[:-16]:
                other.unlink()
    done = int(np.searchsorted(ends, file.stat().st_size if file.exists() else 0, "right")) - 1
    if (needed := ends[-1] - ends[done]) > (free := shutil.disk_usage(folder).free):
        raise SettingError(f"The features need {_size(needed)}, and the disk of {output} has {_size(free)} free.")
    resumed = f" Those of {done:,} of {len(stored):,} utterances are there already." if done else ""
    progress.note(f"The features ({source}) take {_size(ends[-1])}.{resumed}")
    if source.path:
        progress.note(f"{source.path} has a frame every {source.step_ms:.4g} ms.")
        rows = OwnFeatures(source.path).on_frames(corpus, config, {name: each[1] for name, each in stored.items()})
    else:
        same = earlier.utterances if earlier and earlier.config.source == source else ()
        known = {(u.fingerprint, len(u.frames)): u.frames.own_rows for u in same if isinstance(u.frames, PairedFrames)}
        left = [utterance for utterance in corpus.utterances if utterance.name in stored][done:]
        new = [(u, stored[u.name][1]) for u in left if stored[u.name] not in known]
        computed = _all_encoded(new, config)
        rows = (known[stored[u.name]] if stored[u.name] in known else next(computed) for u in left)
    with file.open("ab") as opened:
        opened.truncate(ends[done])
        for number, each in enumerate(rows, done + 1):
            opened.write(np.ascontiguousarray(each, source.dtype).data)
            opened.flush()
            progress.advance("Running the encoder" if source.encoder else "Storing features", ends[number], ends[-1])
    file.replace(folder / FEATURES)


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def _all_encoded(jobs: Sequence[tuple[Utterance, int]], config: FrontEndConfig) -> Iterator[NDArray[Any]]:
    """Yield the encoder's rows for each utterance with that many frames. A GPU gets them in batches."""
    source = config.source
    assert source
    if not source.device.is_cuda or is_on_cluster():
        yield from parallel_map(partial(_encoded, config=config), jobs, portable=True)
        return

    def decoded(utterance: Utterance) -> Floats:
        return np.concatenate([np.empty(0, np.float32), *sample_blocks(utterance, config)])

    short = [utterance for utterance, length in jobs if length <= _MOST_BATCHED_FRAMES]
    batched = load_encoder(source).rows_of_each(parallel_map(decoded, short))
    for job in jobs:
        yield _encoded(job, config, [next(batched)] if job[1] <= _MOST_BATCHED_FRAMES else None)


def _encoded(job: tuple[Utterance, int], config: FrontEndConfig, ready: Iterable[Bytes] | None = None) -> NDArray[Any]:
    """Return the encoder's rows for an utterance with that many frames. They are computed unless they are `ready`."""
    (utterance, length), source = job, config.source
    assert source
    shape = source.row_count(length), source.width
    rows = joined(ready or load_encoder(source).rows(sample_blocks(utterance, config)), shape, source.dtype)
    if len(rows) < shape[0] - 1:
        raise AudioError(f"{utterance.audio} has become shorter")
    # At another rate, the last frame may fall on the other side of the rounding.
    return rows if len(rows) == shape[0] else np.pad(rows, ((0, 1), (0, 0)), "edge")


def faults_in(store: Store, corpus: Corpus, sources: dict[Path, SourceFile]) -> list[LeftOut] | None:
    """What `fill_store` reported for a store with the corpus's digest; None if more of it can now be stored."""
    names = {utterance.name for utterance in store.utterances}
    doubtful = [u for u in corpus.utterances if u.name not in names or (u.labels_end and u.labels_end.is_declared)]
    faults = []
    for stored, fault in _compute_all(doubtful, sources, store.config):
        if stored and stored.name not in names:
            return None
        faults += [fault] if fault else []
    return faults


def add_faults(corpus: Corpus, faults: list[LeftOut], stored: set[str]) -> None:
    """List the faults, and count as left out the files that served only utterances which were not `stored`."""
    corpus.findings.left_out += faults
    if len(stored) < len(corpus.utterances):
        kept = {file for u in corpus.utterances if u.name in stored for file in (u.recording.path, *u.label_files)}
        for utterance in corpus.utterances:
            for file in {utterance.recording.path, *utterance.label_files} - kept:
                corpus.findings.files[file] = "left out"


def with_front_end(store: Store, config: FrontEndConfig, progress: Progress = SILENT) -> Store:
    """Return the store with the frames that `config` makes, from its audio if they are not the stored ones."""
    if not (options := config.options_unlike(store.config)):
        return store
    source, stored = config.source, store
    # The labels lie on the stored frames, and the user's features cannot be computed.
    if config.step_ms != store.config.step_ms or (source and not source.encoder and source != store.config.source):
        store.require_front_end(config, "the other front end")

    def compute(utterance: StoredUtterance, *, encoding: bool) -> NDArray[Any]:
        (path, channel, start_s, end_s), length = utterance.excerpt or Excerpt(""), len(utterance.frames)
        recording = Recording(utterance.name, Path(path), np.inf, channel)
        speech = Utterance(utterance.name, recording, start_s, end_s or np.inf, utterance.speaker)
        try:
            frames, _ = read_frames(speech, config.log_mel_only(), need_sound=True)
            if abs(len(frames) - length) > 1 or not len(frames):
                raise AudioError("the store does not say which part of its recording it is")
            if encoding:
                return _encoded((speech, length), config)
        except AudioError as error:
            raise CorpusError(
                f"{store.path} was prepared with {stored.config.options_unlike(config)}, and {options} needs its "
                f"audio, which cannot be read for {utterance.name}: {error}. Prepare the corpus again with --overwrite."
            ) from None
        # At another rate, the last frame may fall on the other side of the rounding.
        return np.pad(frames, ((0, 1), (0, 0)), "edge")[:length]

    def computed(*, encoding: bool) -> Iterator[NDArray[Any]]:
        for done, frames in enumerate(parallel_map(partial(compute, encoding=encoding), stored.utterances), 1):
            yield frames
            progress.advance(f"Computing features with {options}", done, len(store.utterances))

    if config.frame_settings() != store.config.frame_settings():
        store = with_frames(store, config.log_mel_only(), computed(encoding=False))
    if not source:
        return replace(store, config=config)
    if source == stored.config.source:
        rows: Iterable[NDArray[Any]] = (
            u.frames.own_rows for u in stored.utterances if isinstance(u.frames, PairedFrames)
        )
    else:
        rows = computed(encoding=True)
        load_encoder(source, progress)
    count = sum(source.row_count(len(utterance.frames)) for utterance in store.utterances)
    return with_rows(store, source, joined(rows, (count, source.width), source.dtype))


def excerpt_of(utterance: Utterance) -> Excerpt:
    """Return where an utterance's samples are. The stated length of compressed audio may fall short of its end."""
    recording = utterance.recording
    end_s = utterance.end_s if utterance.end_s < recording.duration_s else None
    return Excerpt(str(recording.path), recording.channel, utterance.start_s, end_s)


def _compute_all(
    utterances: Sequence[Utterance], sources: dict[Path, SourceFile], config: FrontEndConfig
) -> Iterator[tuple[StoredUtterance | None, LeftOut | None]]:
    with_sources = ((utterance, sources[utterance.recording.path]) for utterance in utterances)
    return parallel_map(partial(_compute, config=config.log_mel_only()), with_sources, portable=True)


def _compute(
    with_source: tuple[Utterance, SourceFile], config: FrontEndConfig
) -> tuple[StoredUtterance | None, LeftOut | None]:
    """The utterance as it is stored, unless it cannot be, and what is wrong with it."""
    utterance, source = with_source
    excerpt, samples_hash = excerpt_of(utterance), hashlib.sha256()

    try:
        frames, _ = read_frames(
            utterance,
            config,
            need_sound=True,
            on_samples=lambda block: samples_hash.update(np.ascontiguousarray(block).data),
        )
    except AudioError as error:
        return None, LeftOut(utterance.name, str(error))
    if not len(frames):
        return None, LeftOut(utterance.name, f"it is shorter than one frame of {config.step_ms:g} ms")
    fault = None
    if (end := utterance.labels_end) and _has_speech_from(
        frames,
        _unlabelled_from_s(utterance, end) * config.frames_per_second,
        _PADDED_RANGE_DB if end.is_padded else _SPEECH_RANGE_DB,
    ):
        lengths = (
            f"the labels end at {end.end_s:.6g} s, but speech goes on, and the audio ends at {utterance.end_s:.6g} s"
        )
        advice = "only the labelled part is used" if end.is_declared else "they may be for another rate or frame step"
        fault = LeftOut(utterance.name, f"{end.origin}: {lengths}; {advice}")
        if not end.is_declared:
            return None, fault
    times = utterance.times
    untimed: Detail = "none" if utterance.words else "untranscribed"
    detail: Detail = untimed if times is None else "phones" if times.state is None else "states"
    labels, closure_of = (None, None) if times is None else on_frames(times, len(frames), config.frames_per_second)
    stored = StoredUtterance(
        name=utterance.name,
        speaker=utterance.speaker,
        split=utterance.split,
        fingerprint=fingerprint_of(samples_hash.hexdigest()),
        file_fingerprint=fingerprint_of(source.sha256),
        frames=frames,
        detail=detail,
        labels=labels,
        closure_of=closure_of,
        words=utterance.words,
        model_labelled=utterance.model_labelled,
        excerpt=excerpt,
        attributes=utterance.attributes,
    )
    return stored, fault


def _unlabelled_from_s(utterance: Utterance, end: LabelsEnd) -> float:
    """In seconds from the utterance's start. Labels that are much too short may hide speech under their last pause."""
    end_s = end.end_s - utterance.start_s
    is_much_too_short = end_s < USUAL_COVERAGE * (utterance.end_s - utterance.start_s)
    return end.last_phone_end_s - utterance.start_s if is_much_too_short else end_s


def _has_speech_from(frames: Floats, first_frame: float, range_db: float) -> bool:
    """Whether the frames from that one on hold more loud sound than a click, a breath or steady noise explains."""
    level_db = 10 * np.log10(np.exp(frames).mean(axis=1))
    quiet_db, loud_db = np.percentile(level_db, 5), np.sort(level_db)[-_LEAST_SPEECH_FRAMES:][0]
    is_speech = level_db > max(loud_db - range_db, quiet_db + _ABOVE_NOISE_DB, (loud_db + quiet_db) / 2)
    enough = np.clip(_LEAST_SPEECH_SHARE * is_speech.sum(), _LEAST_SPEECH_FRAMES, _AMPLE_SPEECH_FRAMES)
    return bool(is_speech[round(first_frame) :].sum() >= enough)


def on_frames(times: PhoneTimes, frame_count: int, frames_per_second: float) -> tuple[FrameLabels, Ints | None]:
    """Put timed phones onto frames, with the stop of each closure. A frame takes the label at its centre."""
    start, end = (
        np.clip(np.ceil(np.round(seconds * frames_per_second - 0.5, 4)), 0, frame_count).astype(np.int32)
        for seconds in (times.start_s, times.end_s)
    )
    spans = PhoneSpans(start, end, times.phone)
    if times.state is None:
        return FrameLabels(spans.even_states(frame_count), spans), times.closure_of
    classes = np.where(times.phone == IGNORED, IGNORED, STATES_PER_PHONE * times.phone + times.state)
    states = np.append(classes, IGNORED)[spans.index_of_frames(frame_count)]
    continues = (times.phone[1:] == times.phone[:-1]) & (times.state[1:] >= times.state[:-1])
    continues &= (times.state[1:] > times.state[:-1]) | (times.phone[1:] == IGNORED)
    opens, closes = np.append(True, ~continues), np.append(~continues, True)
    closure_of = None if times.closure_of is None else times.closure_of[opens]
    return FrameLabels(states, PhoneSpans(start[opens], end[closes], times.phone[opens])), closure_of
