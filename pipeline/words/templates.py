"""A word corpus as arrays."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline import audio
from pipeline.base.arrays import Floats, Ints
from pipeline.base.errors import AudioError, CorpusError
from pipeline.base.messages import LeftOut, Progress
from pipeline.base.parallel import parallel_map
from pipeline.base.provenance import SpeechRecord, fingerprint_of
from pipeline.corpus.records import Split
from pipeline.training.batches import keyed_random
from pipeline.words.corpus import Clip, WordCorpus
from pipeline.words.front_ends import WordFrontEnd

MAX_CLIP_SECONDS = 600
MOST_ROWS = 40_000
"""A corpus gets fewer copies where they would take it past this size."""
_CLIPS_AT_ONCE = 50


class Token(NamedTuple):
    """A clip that could be read. `vectors` are its word's frames, where they were asked for."""

    clip: Clip
    fingerprint: int
    vectors: Floats | None = None

    @property
    def speaker(self) -> str | None:
        return self.clip.speaker

    @property
    def split(self) -> Split | None:
        return self.clip.split

    @property
    def file_fingerprint(self) -> int:
        """Words that are cut from one session's recording are not the same speech."""
        return self.fingerprint


class Labelled(NamedTuple):
    """What a fold needs of `Templates`, light enough to send to another process."""

    values: Floats
    targets: Ints
    speakers: Ints


@dataclass(frozen=True)
class Templates:
    """`values` is (tokens, 1 + copies, frames, coefficients). Version 0 of each token is as it was spoken."""

    tokens: list[Token]
    values: Floats

    @property
    def vocabulary(self) -> list[str]:
        return list(dict.fromkeys(token.clip.word for token in self.tokens))

    def require_words(self, corpus: Path) -> None:
        if len(self.vocabulary) < 2:
            raise CorpusError(f"{corpus} has only the word {self.vocabulary[0]!r}, and at least two are needed.")

    def targets(self) -> Ints:
        return _numbered([token.clip.word for token in self.tokens])

    def labelled(self) -> Labelled:
        return Labelled(self.values, self.targets(), _numbered([token.speaker for token in self.tokens]))

    def heard(self, rows: Ints) -> SpeechRecord:
        tokens = [self.tokens[row] for row in rows]
        return SpeechRecord.of(tokens, sum(token.clip.end_s - token.clip.start_s for token in tokens) / 3600)


def _numbered(names: Sequence[str | None]) -> Ints:
    numbers: dict[str | None, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names])


def read_clip(
    path: Path, sample_rate: int, channel: int | None, start_s: float = 0.0, end_s: float | None = None
) -> Floats:
    """`channel` counts from 0."""
    limit_s = min(math.inf if end_s is None else end_s, start_s + MAX_CLIP_SECONDS + 1)
    return checked_clip(
        audio.read(path, channel=channel, start_s=start_s, end_s=limit_s, sample_rate=sample_rate), sample_rate, path
    )


def checked_clip(samples: Floats, sample_rate: int, name: object) -> Floats:
    if len(samples) > MAX_CLIP_SECONDS * sample_rate:
        raise AudioError(f"{name}: longer than the limit of {MAX_CLIP_SECONDS} s for one word")
    if not len(samples) or not np.ptp(samples):
        raise AudioError(f"{name}: it is silent")
    return samples


def make_templates(
    corpus: WordCorpus,
    front_end: WordFrontEnd,
    progress: Progress,
    *,
    seed: int = 0,
    copies: bool = True,
    keep_frames: bool = False,
) -> Templates:
    """Clips that cannot be read, or that repeat another, are added to the corpus's findings."""
    clips, left_out = corpus.clips, corpus.findings.left_out
    copy_count = min(front_end.settings.copies, max(MOST_ROWS // len(clips) - 1, 0)) if copies else 0
    batches = [clips[first : first + _CLIPS_AT_ONCE] for first in range(0, len(clips), _CLIPS_AT_ONCE)]
    analyse = partial(_analyse_all, front_end=front_end, copies=copy_count, seed=seed, keep_frames=keep_frames)
    tokens: dict[int, Token] = {}
    values = []
    for done, results in enumerate(parallel_map(analyse, batches, local="processes", portable=True), 1):
        for result in results:
            if not isinstance(result, LeftOut):
                token, template = result
                if (first := tokens.setdefault(token.fingerprint, token)) is token:
                    values.append(template)
                    continue
                # The same audio could end up on both sides of a fold.
                result = LeftOut(token.clip.item, f"the same audio as {first.clip.item}")
            if result not in left_out:
                left_out.append(result)
        progress.advance("Analysing the clips", done, len(batches))
    for path in {clip.recording.path for clip in clips} - {token.clip.recording.path for token in tokens.values()}:
        corpus.findings.files[path] = "left out"
    corpus.require_usable(len(tokens))
    return Templates(list(tokens.values()), np.stack(values))


def _analyse_all(
    clips: Sequence[Clip], front_end: WordFrontEnd, copies: int, seed: int, keep_frames: bool
) -> list[tuple[Token, Floats] | LeftOut]:
    results: list[tuple[Token, Floats] | LeftOut] = []
    for clip in clips:
        recording = clip.recording
        try:
            samples = read_clip(recording.path, front_end.sample_rate, recording.channel, clip.start_s, clip.end_s)
        except AudioError as error:
            results.append(LeftOut(clip.item, str(error)))
            continue
        fingerprint = fingerprint_of(hashlib.sha256(samples.tobytes()).hexdigest())
        random = keyed_random(seed, "copies", abs(fingerprint))
        frames = front_end.frames(samples, copies, random)
        token = Token(clip, fingerprint, frames.vectors[0].astype(np.float32) if keep_frames else None)
        results.append((token, front_end.templates(frames, random)))
    return results
