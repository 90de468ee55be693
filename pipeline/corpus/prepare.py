"""Computing a corpus's frames and labels into a store."""

import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pipeline import audio
from pipeline.arrays import Floats, Ints
from pipeline.corpus.records import Corpus, LeftOut, PhoneTimes, Utterance
from pipeline.corpus.store import STORE_VERSION, Detail, Source, StoredUtterance, write_store
from pipeline.errors import AudioError
from pipeline.features.logmel import FRAMES_PER_SECOND, log_mel, mel_filters
from pipeline.labels import Labels, PhoneSpans
from pipeline.parallel import parallel_map
from pipeline.phones import IGNORED, STATES_PER_PHONE
from pipeline.progress import Progress
from pipeline.provenance import fingerprint_of


def hash_recordings(corpus: Corpus) -> dict[Path, Source]:
    paths = list(dict.fromkeys(utterance.recording.path for utterance in corpus.utterances))
    return dict(zip(paths, parallel_map(Source.of, paths, portable=True), strict=True))


def content_digest(corpus: Corpus, sources: dict[Path, Source], bands: int, version: int = STORE_VERSION) -> str:
    """The same for two corpora exactly when they give the same store, wherever they lie."""
    digest = hashlib.sha256(repr((version, bands, corpus.inventory.phones)).encode())
    for utterance in corpus.utterances:
        recording = utterance.recording
        stretch = (sources[recording.path].sha256, recording.channel, utterance.start_s, utterance.end_s)
        digest.update(repr((utterance.name, utterance.speaker, utterance.split, stretch, utterance.words)).encode())
        for column in vars(utterance.times).values() if utterance.times else ():
            digest.update(b"none" if column is None else column.tobytes())
    return digest.hexdigest()


def fill_store(
    folder: Path, corpus: Corpus, sources: dict[Path, Source], *, digest: str, bands: int, progress: Progress
) -> int:
    """Return how many utterances were stored. The others are added to the corpus's findings."""
    left_out = corpus.findings.left_out
    earlier_faults = len(left_out)

    def usable() -> Iterator[StoredUtterance]:
        with_sources = ((utterance, sources[utterance.recording.path]) for utterance in corpus.utterances)
        results = parallel_map(partial(_compute, filters=mel_filters(bands)), with_sources, portable=True)
        for done, result in enumerate(results, 1):
            if isinstance(result, LeftOut):
                left_out.append(result)
            else:
                yield result
            progress.advance("Computing features", done, len(corpus.utterances))

    write_store(
        folder,
        usable(),
        corpus=corpus.root,
        digest=digest,
        bands=bands,
        inventory=corpus.inventory,
        sources=list(sources.values()),
    )
    return len(corpus.utterances) - (len(left_out) - earlier_faults)


def read_blocks(utterance: Utterance) -> Iterator[Floats]:
    recording = utterance.recording
    end_s = utterance.end_s if utterance.end_s < recording.duration_s else None
    return audio.read_blocks(recording.path, channel=recording.channel, start_s=utterance.start_s, end_s=end_s)


def _compute(with_source: tuple[Utterance, Source], filters: Floats) -> StoredUtterance | LeftOut:
    utterance, source = with_source
    samples_hash = hashlib.sha256()

    def hashed_blocks() -> Iterator[Floats]:
        for block in read_blocks(utterance):
            samples_hash.update(np.ascontiguousarray(block).data)
            yield block

    try:
        frames = log_mel(hashed_blocks(), filters)
    except AudioError as error:
        return LeftOut(utterance.name, str(error))
    if not len(frames):
        return LeftOut(utterance.name, "it is shorter than one frame of 10 ms")
    times = utterance.times
    detail: Detail = "none" if times is None else "phones" if times.state is None else "states"
    labels, closure_of = (None, None) if times is None else _on_frames(times, len(frames))
    return StoredUtterance(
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
    )


def _on_frames(times: PhoneTimes, frame_count: int) -> tuple[Labels, Ints | None]:
    """A frame takes the label at its centre."""
    start, end = (
        np.clip(np.ceil(np.round(seconds * FRAMES_PER_SECOND - 0.5, 4)), 0, frame_count).astype(np.int32)
        for seconds in (times.start_s, times.end_s)
    )
    spans = PhoneSpans(start, end, times.phone)
    if times.state is None:
        return Labels(spans.even_states(frame_count), spans), times.closure_of
    classes = np.where(times.phone == IGNORED, IGNORED, STATES_PER_PHONE * times.phone + times.state)
    states = np.append(classes, IGNORED)[spans.index_of_frames(frame_count)]
    continues = (times.phone[1:] == times.phone[:-1]) & (times.state[1:] >= times.state[:-1])
    continues &= (times.state[1:] > times.state[:-1]) | (times.phone[1:] == IGNORED)
    opens, closes = np.append(True, ~continues), np.append(~continues, True)
    closure_of = None if times.closure_of is None else times.closure_of[opens]
    return Labels(states, PhoneSpans(start[opens], end[closes], times.phone[opens])), closure_of
