"""A word corpus as arrays of templates, and its folds: which clips train, choose the stopping epoch, and are scored."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline import audio
from pipeline.base.arrays import Bools, Floats, Ints
from pipeline.base.errors import AudioError, CorpusError
from pipeline.base.messages import LeftOut, Progress, counted
from pipeline.base.parallel import parallel_map
from pipeline.base.provenance import SpeechRecord, fingerprint_of
from pipeline.corpus.records import Split
from pipeline.scoring.folds import speaker_folds
from pipeline.training.batches import keyed_random
from pipeline.words.corpus import Clip, WordCorpus
from pipeline.words.front_ends import WordFrontEnd

MAX_CLIP_SECONDS = 600
MOST_ROWS = 40_000
"""A corpus gets fewer copies where they would take it past this size."""

MOST_FOLDS = 30

_CLIPS_AT_ONCE = 50
_SPEAKER_GROUPS = 10
_DEV_SHARE = 0.15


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
    """Templates with their word and speaker numbers: what a fold needs, light enough to send to another process."""

    values: Floats
    targets: Ints
    speakers: Ints


@dataclass(frozen=True)
class Templates:
    """The clips of a word corpus, each brought to one length.

    `values` is (tokens, 1 + copies, frames, coefficients). Version 0 of each token is as it was spoken.
    """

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

    def speech_record(self, rows: Ints) -> SpeechRecord:
        """The record of the clips in `rows`, by which a later score is known to be held out."""
        tokens = [self.tokens[row] for row in rows]
        return SpeechRecord.of(tokens, sum(token.clip.end_s - token.clip.start_s for token in tokens) / 3600)


def read_clip(
    path: Path, sample_rate: int, channel: int | None, start_s: float = 0.0, end_s: float | None = None
) -> Floats:
    """Read one word's samples (samples,) from a recording. `channel` counts from 0."""
    limit_s = min(math.inf if end_s is None else end_s, start_s + MAX_CLIP_SECONDS + 1)
    return checked_clip(
        audio.read(path, channel=channel, start_s=start_s, end_s=limit_s, sample_rate=sample_rate), sample_rate, path
    )


def checked_clip(samples: Floats, sample_rate: int, name: object) -> Floats:
    """Return `samples`, unless they are silent or too long for one word."""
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
    """Read and analyse every clip of a corpus, on all cores.

    Clips that cannot be read, or that repeat another, are added to the corpus's findings.
    """
    clips, left_out = corpus.clips, corpus.findings.left_out
    copy_count = min(front_end.settings.copies, max(MOST_ROWS // len(clips) - 1, 0)) if copies else 0
    batches = [clips[first : first + _CLIPS_AT_ONCE] for first in range(0, len(clips), _CLIPS_AT_ONCE)]
    analyse = partial(_analyse_all, front_end=front_end, copies=copy_count, seed=seed, keep_frames=keep_frames)
    tokens: dict[int, Token] = {}
    values = []
    # Threads share one copy of a phone model on a device.
    analysed = parallel_map(
        analyse, batches, local="threads" if front_end.device.of_torch else "processes", portable=True
    )
    for done, results in enumerate(analysed, 1):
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


class Fold(NamedTuple):
    """The row numbers of the clips that train, that choose the stopping epoch, and that are scored.

    `dev` and `test` may be empty.
    """

    train: Ints
    dev: Ints
    test: Ints


class Plan(NamedTuple):
    """The folds of an evaluation, with the name and description of its protocol."""

    protocol: str
    description: str
    folds: list[Fold]
    caveats: list[str]


def plan_folds(tokens: Sequence[Token], *, speaker_dependent: bool, with_dev: bool) -> Plan:
    """Divide the clips into folds: by the corpus's own split, by speaker, or else by take.

    Every fold's `dev` comes out of its own training clips.
    """
    speakers = np.array([token.speaker for token in tokens], object)
    named = sorted(set(speakers) - {None})
    caveats = []
    if not speaker_dependent and any(token.split == "test" for token in tokens):
        protocol, description = "given split", "the corpus's own test part"
        tests = [np.array([token.split == "test" for token in tokens])]
        if None in speakers:
            caveats.append("Some speakers are unknown, so the parts may share them. Name them with --speakers.")
        elif shared := {*speakers[tests[0]]} & {*speakers[~tests[0]]}:
            caveats.append(f"The parts share {counted(len(shared), 'speaker')}.")
    elif speaker_dependent or len(named) < 2 or None in speakers:
        protocol, description = (
            "speaker-dependent",
            "each speaker's first takes train and the others test, then the reverse",
        )
        is_late = _late_takes(tokens)
        tests = [is_late, ~is_late]
        caveats.append("The network has heard other takes of the same speakers.")
        if not speaker_dependent:
            caveats.append("Leaving a speaker out needs two or more, named for every clip. Name them with --speakers.")
    elif len(named) <= MOST_FOLDS:
        protocol, description = "leave-one-speaker-out", f"each of {len(named)} speakers is scored in turn"
        tests = [speakers == speaker for speaker in named]
    else:
        protocol, description = (
            "leave-speakers-out",
            f"{len(named):,} speakers are scored in {_SPEAKER_GROUPS} groups in turn",
        )
        tests = [np.isin(speakers, group) for group in speaker_folds(named, _SPEAKER_GROUPS)]
    if any(test.all() for test in tests):
        raise CorpusError(
            "There are too few clips to train on some and score the others: give each word several takes."
        )
    by_speaker = protocol != "speaker-dependent"
    folds = [make_fold(tokens, test, number, with_dev, by_speaker) for number, test in enumerate(tests)]
    return Plan(protocol, description, folds, caveats)


def make_fold(tokens: Sequence[Token], is_test: Bools, number: int, with_dev: bool, by_speaker: bool = True) -> Fold:
    """Make the fold that scores the clips in `is_test`. Folds of different `number` take turns at dev speakers."""
    rest = np.flatnonzero(~is_test)
    is_dev = np.array([with_dev and tokens[row].split == "dev" for row in rest.tolist()])
    if is_dev.all():
        is_dev = ~is_dev
    if with_dev and not is_dev.any():
        speakers = [tokens[row].speaker for row in rest.tolist()]
        named = sorted({speaker for speaker in speakers if speaker})
        if by_speaker and len(named) > 2:
            chosen = set(np.roll(named, -number)[: max(round(_DEV_SHARE * len(named)), 1)])
            is_dev = np.array([speaker in chosen for speaker in speakers])
        else:
            is_dev = np.random.default_rng(number).permutation(len(rest)) < round(_DEV_SHARE * len(rest))
    return Fold(rest[~is_dev], rest[is_dev], np.flatnonzero(is_test))


def _numbered(names: Sequence[str | None]) -> Ints:
    numbers: dict[str | None, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names])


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


def _late_takes(tokens: Sequence[Token]) -> Bools:
    """The later half of each speaker's takes of each word. Single takes go to each half in turn."""
    takes = defaultdict(list)
    for row, token in enumerate(tokens):
        takes[token.clip.word, token.speaker].append(row)
    is_late = np.zeros(len(tokens), bool)
    for number, rows in enumerate(takes.values()):
        is_late[rows[(len(rows) + number % 2) // 2 :]] = True
    return is_late
