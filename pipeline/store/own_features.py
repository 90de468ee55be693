"""The user's own features: finding each utterance's matrix and the frame step, and putting them on our frames."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.errors import CorpusError, FormatError
from pipeline.base.messages import LeftOut, some
from pipeline.base.text_files import one_token
from pipeline.corpus.records import Corpus, Utterance
from pipeline.features.config import FeatureSource, FrontEndConfig
from pipeline.formats.matrices import MatrixPlace, list_matrices, read_matrix

_SAMPLED_UTTERANCES = 100
_EDGE_ROWS, _EDGE_MS, _DRIFT = 3, 40, 0.003
"""Tools differ by a few rows in how they treat the ends, and a step in samples is seldom one in milliseconds."""


class _Match(NamedTuple):
    """An utterance's matrix, which stands for the time from `start_s` to `end_s` of its recording."""

    place: MatrixPlace
    start_s: float
    end_s: float

    @property
    def duration_ms(self) -> float:
        return 1000 * (self.end_s - self.start_s)


class OwnFeatures:
    """The matrices under `path`, by the utterance that each belongs to."""

    def __init__(self, path: Path) -> None:
        self._path, self._listed = path, list_matrices(path)
        self._by_stem: dict[str, list[MatrixPlace]] = {}
        for key, places in self._listed.items():
            self._by_stem.setdefault(PurePosixPath(key).name, []).extend(places)
        # The utterances of a long recording follow each other, and share its matrix.
        self._read: Callable[[MatrixPlace], tuple[Floats, float | None]] = lru_cache(maxsize=1)(read_matrix)

    def source(self, corpus: Corpus, config: FrontEndConfig) -> FeatureSource:
        """Describe the features by the width and the frame step that most of a corpus's matrices have."""
        widths: Counter[int] = Counter()
        counts, durations_ms, stated_ms, cause = [], [], [], ""
        for utterance in self._matched_sample(corpus):
            try:
                match = self._match(utterance, corpus.root)
                rows, step_ms = self._read(match.place)
            except FormatError as error:
                cause = cause or f"{utterance.name}: {error}"
                continue
            if rows.size:
                widths[rows.shape[1]] += 1
                counts.append(len(rows))
                durations_ms.append(match.duration_ms)
                stated_ms += [step_ms] if step_ms else []
        if not widths:
            held = f"It has {some(self._listed, 3)}." if self._listed else "It has no .npy, .ark or HTK file."
            raise CorpusError(f"{self._path} has no features for {corpus.root}. {held} {cause}".strip())
        step_ms = float(np.median(stated_ms)) if stated_ms else _step_ms(np.array(counts), np.array(durations_ms))
        frames_per_row = max(int(step_ms / config.step_ms + 0.05), 1)
        return FeatureSource(widths.most_common(1)[0][0], frames_per_row, step_ms=step_ms, path=self._path)

    def _matched_sample(self, corpus: Corpus) -> Sequence[Utterance]:
        matched = []
        for utterance in corpus.utterances:
            with suppress(FormatError):
                self._match(utterance, corpus.root)
                matched.append(utterance)
        return matched[:: len(matched) // _SAMPLED_UTTERANCES + 1] or corpus.utterances[:1]

    def check(self, corpus: Corpus, source: FeatureSource) -> tuple[Corpus, str]:
        """Return the corpus without the utterances whose features are missing or do not fit, and the others' hash."""
        kept, digest, files = [], hashlib.sha256(), set()
        for utterance in corpus.utterances:
            try:
                digest.update(np.ascontiguousarray(self._rows(utterance, corpus.root, source)).data)
            except FormatError as error:
                if (fault := LeftOut(utterance.name, str(error))) not in corpus.findings.left_out:
                    corpus.findings.left_out.append(fault)
                continue
            kept.append(utterance)
            files.add(self._match(utterance, corpus.root).place.path)
        inputs = corpus.inputs._replace(files=[*corpus.inputs.files, self._path, *sorted(files)])
        return replace(corpus, utterances=kept, inputs=inputs), digest.hexdigest()

    def on_frames(self, corpus: Corpus, config: FrontEndConfig, lengths: Mapping[str, int]) -> Iterator[Floats]:
        """Yield the rows of the utterances that `lengths` names, on the grid of so many log-Mel frames."""
        source = config.source
        assert source
        is_on_grid = source.step_ms == source.frames_per_row * config.step_ms
        for utterance in corpus.utterances:
            if utterance.name in lengths:
                rows, count = self._rows(utterance, corpus.root, source), source.row_count(lengths[utterance.name])
                if is_on_grid and abs(len(rows) - count) <= _EDGE_ROWS:
                    yield rows.take(np.arange(count) + int((len(rows) - count) / 2), axis=0, mode="clip")
                else:
                    places = np.clip((np.arange(count) + 0.5) * len(rows) / count - 0.5, 0, len(rows) - 1)
                    before, share = rows[places.astype(int)], (places % 1).astype(np.float32)[:, None]
                    yield before + share * (rows[np.ceil(places).astype(int)] - before)

    def _rows(self, utterance: Utterance, root: Path, source: FeatureSource) -> Floats:
        match = self._match(utterance, root)
        rows, stated_ms = self._read(match.place)
        if rows.shape[1] != source.width or not len(rows):
            raise FormatError(
                f"{match.place} has {len(rows)} frames of {rows.shape[1]} features, not of {source.width}"
            )
        if not _fits(len(rows), match.duration_ms, step_ms := stated_ms or source.step_ms):
            raise FormatError(
                f"{match.place} has {len(rows):,} frames, which at {step_ms:.4g} ms make "
                f"{len(rows) * step_ms / 1000:.2f} s, but the audio has {match.duration_ms / 1000:.2f} s"
            )
        first, end = (
            round(1000 * (time_s - match.start_s) / match.duration_ms * len(rows))
            for time_s in (utterance.start_s, utterance.end_s)
        )
        return rows[min(first, len(rows) - 1) : max(end, first + 1)]

    def _match(self, utterance: Utterance, root: Path) -> _Match:
        """Look for a matrix of the utterance, and then for one of its whole recording."""
        recording, audio = utterance.recording, utterance.recording.path
        own = [name for name in (utterance.id, utterance.name != recording.name and utterance.name) if name]
        within = audio.relative_to(root) if audio.is_relative_to(root) else Path(audio.name)
        whole = [recording.name, within.with_suffix("").as_posix()]
        searches = [(self._listed, key) for name in (*own, *whole) for key in (name, one_token(name))]
        searches += [(self._by_stem, name) for name in (*own, audio.stem)]
        for listed, key in searches:
            if len(places := listed.get(key, ())) > 1:
                raise FormatError(f"several matrices have its name: {some(map(str, places), 3)}")
            if places:
                is_own = key in (*own, *map(one_token, own))
                return _Match(
                    places[0], *((utterance.start_s, utterance.end_s) if is_own else (0, recording.duration_s))
                )
        raise FormatError(f"{self._path} has no features under the name {some(dict.fromkeys([*own, audio.stem]))}")


def _fits(count: int, duration_ms: float, step_ms: float) -> bool:
    return abs(count * step_ms - duration_ms) <= _EDGE_ROWS * step_ms + _EDGE_MS + _DRIFT * duration_ms


def _step_ms(counts: Floats, durations_ms: Floats) -> float:
    """Return the roundest step that explains the most lengths.

    >>> _step_ms(np.array([98, 298]), np.array([1000, 3000])), _step_ms(np.array([431, 1292]), np.array([10000, 30000]))
    (10.0, 23.2)
    """
    is_long = durations_ms >= np.median(durations_ms)
    measured = float(np.median(durations_ms[is_long] / counts[is_long]))
    candidates = [step for digits in (-1, 0, 1, 3) if (step := round(measured, digits))] or [measured]
    return max(candidates, key=lambda step: sum(map(_fits, counts, durations_ms, [step] * len(counts), strict=True)))
