"""Which clips train, choose the stopping epoch, and are scored."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Bools, Ints
from pipeline.base.errors import CorpusError
from pipeline.base.messages import counted
from pipeline.words.templates import Token

MOST_FOLDS = 30
_GROUPS = 10
_DEV_SHARE = 0.15


class Fold(NamedTuple):
    """Row numbers. `dev` and `test` may be empty."""

    train: Ints
    dev: Ints
    test: Ints


class Plan(NamedTuple):
    protocol: str
    description: str
    folds: list[Fold]
    caveats: list[str]


def plan_folds(tokens: Sequence[Token], *, speaker_dependent: bool, with_dev: bool) -> Plan:
    """Every fold's `dev` comes out of its own training clips."""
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
        protocol, description = "leave-speakers-out", f"{len(named):,} speakers are scored in {_GROUPS} groups in turn"
        group_of = {speaker: number % _GROUPS for number, speaker in enumerate(named)}
        groups = np.array([group_of[speaker] for speaker in speakers])
        tests = [groups == group for group in range(_GROUPS)]
    if any(test.all() for test in tests):
        raise CorpusError(
            "There are too few clips to train on some and score the others: give each word several takes."
        )
    by_speaker = protocol != "speaker-dependent"
    folds = [make_fold(tokens, test, number, with_dev, by_speaker) for number, test in enumerate(tests)]
    return Plan(protocol, description, folds, caveats)


def make_fold(tokens: Sequence[Token], is_test: Bools, number: int, with_dev: bool, by_speaker: bool = True) -> Fold:
    """Folds of different `number` take turns at the dev speakers."""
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


def _late_takes(tokens: Sequence[Token]) -> Bools:
    """The later half of each speaker's takes of each word. Single takes go to each half in turn."""
    takes = defaultdict(list)
    for row, token in enumerate(tokens):
        takes[token.clip.word, token.speaker].append(row)
    is_late = np.zeros(len(tokens), bool)
    for number, rows in enumerate(takes.values()):
        is_late[rows[(len(rows) + number % 2) // 2 :]] = True
    return is_late
