"""Distorted copies of the training speech, which are computed once from its audio and share its labels."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline import audio
from pipeline.base.arrays import Floats
from pipeline.base.errors import AudioError, CorpusError, SettingError
from pipeline.base.files import naming, scratch_beside
from pipeline.base.messages import SILENT, Progress
from pipeline.base.parallel import ahead, core_count, parallel_map
from pipeline.features.augmentation import frequency_warps
from pipeline.features.config import FrontEndConfig
from pipeline.features.context import MEAN_BLOCK_FRAMES, mean_reach, speech_sums
from pipeline.features.encoder import load_encoder
from pipeline.features.logmel import log_mel
from pipeline.store.store import Excerpt, Store, StoredUtterance
from pipeline.training.batches import keyed_random
from pipeline.training.joining import by_store, in_chunks

_TALKERS = 10
_TALKER_S = 10
_MOST_NOISES, _NOISE_S = 500, 20
_LIVE_SHARE = 1 / 3
_LIVE_UNHEARD_FRAMES = 20
"""Live input hears about 0.3 s past a frame, so in the middle of a block it lacks this much of the block."""
_LIVE_LEVEL_ERROR = 1.15
"""In natural logs of power: 5 dB."""
_CHILD_SHARE, _CHILD_FORMANTS = 0.12, (1.1, 1.28)
_CHUNKS_PER_CORE, _FILES_AT_ONCE = 3, 4


class Copy(NamedTuple):
    """One distorted copy of an utterance.

    Attributes:
        rows: Its log-Mel frames (frames, bands) in half precision, or its encoder's rows.
        sums: Per block of log-Mel frames, the `speech_sums` of all that counts in the block's mean.
    """

    rows: NDArray[Any]
    sums: Floats | None = None


type Copies = Mapping[str, Sequence[Copy]]
"""Each utterance's copies, by its name."""


def noise_files(folder: Path | None) -> tuple[Path, ...]:
    """List the recordings of a folder of noises, or an even sample of very many."""
    if folder is None:
        return ()
    if not (files := audio.find_audio(folder) if folder.is_dir() else []):
        raise CorpusError(f"--noises takes a folder of recordings, and {folder} has none.")
    chosen = tuple(file.absolute() for file in files[:: -(-len(files) // _MOST_NOISES)])
    try:
        for file in chosen:
            audio.inspect(file)
    except AudioError as error:
        raise CorpusError(f"One of the --noises cannot be read: {error}") from None
    return chosen


def noises_digest(files: Sequence[Path]) -> str:
    """Hash the names and sizes of some noises, wherever they lie."""
    return hashlib.sha256(ascii([(file.name, file.stat().st_size) for file in files]).encode()).hexdigest()


def require_audio_features(config: FrontEndConfig) -> None:
    """Raise SettingError if the features are the user's own, which cannot be computed for a copy."""
    if config.source and not config.source.encoder:
        raise SettingError("Copies are computed from audio, and this speech has your own features. Set copies=0.")


def distorted_copies(
    store: Store, count: int, seed: int, noises: tuple[Path, ...], folder: Path, progress: Progress = SILENT
) -> Copies:
    """Compute `count` copies of each utterance on all cores, except where `folder` holds them already.

    Raises:
        CorpusError: The store's audio cannot be read, or has changed in length.
    """
    return _computed(store, count, seed, noises, folder, progress)


def encoder_rows(store: Store, folder: Path, progress: Progress = SILENT) -> dict[str, NDArray[Any]]:
    """Compute the rows of the undistorted utterances in the same way, for the encoder of the store's front end."""
    return {name: own.rows for name, [own] in _computed(store, 1, None, (), folder, progress).items()}


class _Clip(NamedTuple):
    name: str
    excerpt: Excerpt
    frame_count: int
    has_speech: bool


@dataclass(frozen=True)
class _Chunk:
    """The work on some minutes of speech, whose result is the file `path`. Without a `seed`, nothing is distorted."""

    path: Path
    clips: list[_Clip]
    talkers: list[Excerpt]
    config: FrontEndConfig
    count: int
    seed: int | None

    @property
    def sums_path(self) -> Path:
        return self.path.with_suffix(".sums")

    @property
    def samples_path(self) -> Path:
        return self.path.with_suffix(".samples")


def _computed(
    store: Store, count: int, seed: int | None, noises: tuple[Path, ...], folder: Path, progress: Progress
) -> Copies:
    config, source = store.config, store.config.source
    require_audio_features(config)
    key = [config.frame_settings(), source and (source.sha256, source.layers), count, seed, noises_digest(noises)]
    clips = {each.name: _clip(each, store) for each in store.utterances}
    spoken = [clip.excerpt for clip in clips.values() if clip.has_speech]
    chunks: list[_Chunk] = []
    for number, part in chain.from_iterable(enumerate(in_chunks(own)) for own in by_store(store)):
        identity = json.dumps([key, number, [each.fingerprint for each in part.utterances]])
        drawn = keyed_random(seed or 0, "talkers", len(chunks)).permutation(len(spoken))[:_TALKERS]
        path = folder.absolute() / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.npy"
        own = [clips[each.name] for each in part.utterances]
        chunks.append(_Chunk(path, own, [spoken[each] for each in drawn], config.log_mel_only(), count, seed))
    folder.mkdir(parents=True, exist_ok=True)
    left = list({chunk.path: chunk for chunk in chunks if not chunk.path.exists()}.values())
    if left and source:
        finished = _save_rows(left, noises, config)
    else:
        finished = parallel_map(partial(_save_frames, noises), left, local="processes", in_order=False)
    task = "Running the encoder" if seed is None else "Distorting copies"
    for done, _ in enumerate(finished, len(chunks) - len(left) + 1):
        progress.advance(task, done, len(chunks))
    return dict(chain.from_iterable(_load(chunk, config) for chunk in chunks))


def _clip(utterance: StoredUtterance, store: Store) -> _Clip:
    labels = utterance.labels
    has_speech = not labels or bool((labels.phones.phone != store.inventory.silence).any())
    return _Clip(utterance.name, utterance.excerpt or Excerpt(""), len(utterance.frames), has_speech)


def _read(excerpt: Excerpt, rate: int) -> Floats:
    path, channel, start_s, end_s = excerpt
    try:
        return audio.read(Path(path), channel=channel, start_s=start_s, end_s=end_s, sample_rate=rate)
    except AudioError as error:
        raise CorpusError(f"Copies need the audio of the store: {error}. Prepare the corpus again.") from None


@lru_cache(maxsize=1)
def _noises(files: tuple[Path, ...], rate: int) -> list[Floats]:
    return [audio.read(file, end_s=_NOISE_S, sample_rate=rate) for file in files]


def _samples(noises: tuple[Path, ...], chunk: _Chunk) -> Iterator[tuple[_Clip, Floats, np.random.Generator]]:
    """Yield each copy of each clip, with as many samples as its stored frames stand for."""
    from pipeline.features.distortion import distorted  # SciPy is slow to import.

    rate, step = chunk.config.sample_rate, chunk.config.step
    random = keyed_random(chunk.seed or 0, chunk.path.stem)
    excerpts = [] if chunk.seed is None else chunk.talkers
    talkers = {
        each: _read(each._replace(end_s=min(each.end_s or np.inf, each.start_s + _TALKER_S)), rate) for each in excerpts
    }
    for clip in chunk.clips:
        samples, length = _read(clip.excerpt, rate), clip.frame_count * step
        if abs(len(samples) - length) > 2 * step:
            raise CorpusError(f"The audio of {clip.name} is not as long as its frames. Prepare it with --overwrite.")
        samples = np.pad(samples[:length], (0, max(length - len(samples), 0)))
        # With nothing louder than babble to listen to, a model would learn that speech is silence.
        others = [talker for excerpt, talker in talkers.items() if clip.has_speech and excerpt != clip.excerpt]
        for _ in range(chunk.count):
            own = samples if chunk.seed is None else distorted(samples, rate, _noises(noises, rate), others, random)
            yield clip, own if np.isfinite(own).all() else samples, random


def _save_frames(noises: tuple[Path, ...], chunk: _Chunk) -> None:
    frames, sums = [], []
    for _, samples, random in _samples(noises, chunk):
        own, is_live = log_mel([samples], chunk.config), random.random() < _LIVE_SHARE
        if random.random() < _CHILD_SHARE:
            own = own @ frequency_warps(1 / random.uniform(*_CHILD_FORMANTS, 1), chunk.config)[0]
        if is_live:
            floor = -chunk.config.floor_db * float(np.log(10)) / 10
            own = np.maximum(own + random.uniform(-_LIVE_LEVEL_ERROR, _LIVE_LEVEL_ERROR), floor)
        frames.append(own.astype(np.float16))
        sums.append(_heard_sums(own, mean_reach(chunk.config), is_live))
    _save(chunk.sums_path, sums)
    _save(chunk.path, frames)


def _heard_sums(frames: Floats, reach: int, is_live: bool) -> Floats:
    """Add up the speech sums within `reach` blocks of each block, or only those that live input has heard by then."""
    blocks = np.arange(-(-len(frames) // MEAN_BLOCK_FRAMES))
    if is_live:
        frames = np.pad(frames, ((_LIVE_UNHEARD_FRAMES, 0), (0, 0)), constant_values=-100)
    running = np.cumsum(np.pad(speech_sums(frames), ((1, 0), (0, 0))), axis=0, dtype=np.float64)
    ends = np.minimum(blocks + 1 + (0 if is_live else reach), len(blocks))
    return np.asarray(running[ends] - running[np.maximum(blocks - reach, 0)], np.float32)


def _save_samples(noises: tuple[Path, ...], chunk: _Chunk) -> None:
    _save(chunk.samples_path, [samples for _, samples, _ in _samples(noises, chunk)])


def _save_rows(chunks: Sequence[_Chunk], noises: tuple[Path, ...], config: FrontEndConfig) -> Iterator[None]:
    """Have all cores read and distort the samples, while this process runs the encoder.

    The samples come through files, as a pipe would hold the GIL for longer than a GPU takes to encode them.
    """
    assert config.source
    size = _CHUNKS_PER_CORE * core_count()

    def make(first: int) -> Sequence[_Chunk]:
        group = chunks[first : first + size]
        list(parallel_map(partial(_save_samples, noises), group, local="processes"))
        return group

    def taken(chunk: _Chunk) -> list[Floats]:
        samples = np.load(chunk.samples_path)
        chunk.samples_path.unlink()
        return list(_parts(samples, [clip.frame_count * config.step for clip in chunk.clips], chunk.count))

    made = chain.from_iterable(ahead(make, range(0, len(chunks), size), 1))
    rows = load_encoder(config.source).rows_of_each(chain.from_iterable(ahead(taken, made, _FILES_AT_ONCE)))
    results = ((chunk.path, list(islice(rows, len(chunk.clips) * chunk.count))) for chunk in chunks)
    return ahead(lambda result: _save(*result), results, _FILES_AT_ONCE)


def _save(path: Path, arrays: Sequence[NDArray[Any]]) -> None:
    """Write a whole file without waiting for the disk, which would take longer than computing it again."""
    scratch = scratch_beside(path)
    try:
        with scratch.open("wb") as file:
            np.save(file, np.concatenate(arrays))
        scratch.replace(path)
    except OSError as error:
        raise naming(error, path) from None


def _parts(whole: NDArray[Any], lengths: Sequence[int], count: int) -> Iterator[NDArray[Any]]:
    """Cut an array that holds `count` parts of each of the lengths."""
    ends = np.cumsum(np.repeat(lengths, count)).tolist()
    return (whole[start:end] for start, end in zip([0, *ends], ends, strict=False))


def _load(chunk: _Chunk, config: FrontEndConfig) -> Iterator[tuple[str, list[Copy]]]:
    def parts(whole: NDArray[Any], frames_per_row: int) -> Iterator[NDArray[Any]]:
        return _parts(whole, [-(-clip.frame_count // frames_per_row) for clip in chunk.clips], chunk.count)

    rows = np.asarray(np.load(chunk.path, mmap_mode="r"))
    if config.source:
        copies = map(Copy, parts(rows, config.source.frames_per_row))
    else:
        copies = map(Copy, parts(rows, 1), parts(np.load(chunk.sums_path), MEAN_BLOCK_FRAMES), strict=True)
    return ((clip.name, list(islice(copies, chunk.count))) for clip in chunk.clips)
