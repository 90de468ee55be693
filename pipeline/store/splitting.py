"""Setting speakers aside for dev and test."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pipeline.base.errors import CorpusError
from pipeline.base.messages import counted, some
from pipeline.corpus.records import Corpus, Split
from pipeline.store.store import Store

_SHARES: dict[Split, float] = {"dev": 0.1, "test": 0.15}
_MOST_SECONDS: dict[Split, float] = {"dev": 3600, "test": 3 * 3600}


class Candidate(NamedTuple):
    """An utterance that could be set aside.

    `can_be_scored` is False where all that is known of its content is a model's guess.
    """

    name: str
    speaker: str | None
    seconds: float
    can_be_scored: bool = True
    is_transcribed: bool = True


def hold_out(candidates: Sequence[Candidate], split: Split) -> tuple[set[str], str]:
    """Return the names of the utterances to set aside, and a sentence on how they were chosen.

    Whole speakers are set aside where one can be spared. The choice depends on names and durations alone,
    so that runs with different seeds stay comparable. Untranscribed speech only follows its speaker,
    unless there is no other.
    """
    everything, candidates = candidates, [each for each in candidates if each.is_transcribed] or candidates
    target_s = min(_SHARES[split] * sum(each.seconds for each in candidates), _MOST_SECONDS[split])
    by_speaker = _seconds([(each.speaker, each.seconds) for each in candidates if each.speaker is not None])
    # With two speakers, the one that can be spared is worth more as a test than for tuning.
    if len(by_speaker) >= (2 if split == "test" else 3):
        scorable = {each.speaker for each in candidates if each.can_be_scored}
        if split == "test" and (fit := {name: s for name, s in by_speaker.items() if name in scorable}):
            by_speaker = fit
        speakers = _choose(by_speaker, target_s) or set(by_speaker)
        names = {each.name for each in everything if each.speaker in speakers}
        return names, f"Held out for {split}: {counted(len(speakers), 'speaker')} ({some(sorted(speakers))})."
    names = _choose(_seconds([(each.name, each.seconds) for each in candidates]), target_s)
    cause = "too few to hold one out" if by_speaker else "unknown; name them with --speakers"
    return (
        names,
        f"Set aside for {split}: {counted(len(names), 'utterance')}, because the speakers are {cause}.",
    )


def _seconds(pairs: list[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for name, seconds in pairs:
        totals[name] += seconds
    return totals


def _choose(seconds: dict[str, float], target_s: float) -> set[str]:
    """Take names in a fixed, scrambled order while they bring the total nearer the target; never all of them."""
    chosen: set[str] = set()
    total = 0.0
    for name in sorted(seconds, key=lambda name: hashlib.sha256(name.encode()).digest()):
        if total + seconds[name] / 2 <= target_s:
            chosen.add(name)
            total += seconds[name]
    if not chosen and len(seconds) > 1:
        chosen.add(min(seconds, key=lambda name: (seconds[name], name)))
    return chosen


def with_test_speakers_marked(corpus: Corpus) -> Corpus:
    """Return the corpus with some speakers marked for testing, unless it has a test part of its own."""
    if any(utterance.split == "test" for utterance in corpus.utterances):
        return corpus
    candidates = [
        Candidate(
            u.name,
            u.speaker,
            u.end_s - u.start_s,
            not u.model_labelled or bool(u.times and u.words),
            bool(u.times or u.words),
        )
        for u in corpus.utterances
        if u.split != "dev"
    ]
    names, note = hold_out(candidates, "test")
    corpus.findings.notes.append(note)
    return replace(corpus, utterances=[replace(u, split="test") if u.name in names else u for u in corpus.utterances])


def part(store: Store, split: Split) -> Store:
    """Return the utterances of one split. Those of no split count as training speech."""
    return store.only(utterance for utterance in store.utterances if (utterance.split or "train") == split)


def part_or_all(store: Store, split: Split) -> Store:
    """Return the utterances of one split, or all if it has none."""
    chosen = part(store, split)
    return chosen if chosen.utterances else store


def rest_and_test(store: Store, test: Store | None) -> tuple[Store, Store]:
    """Return the rest and the test speech: that of `test`, the store's own, or speakers who are held out."""
    store = _transcribed(store)
    if test is not None:
        return store, part_or_all(_transcribed(test), "test")
    if (own := part(store, "test")).utterances:
        return store, own
    names, _ = hold_out(_candidates(part(store, "train")), "test")
    if not names:
        raise CorpusError(f"{store.path} has too few utterances to set some aside for testing.")
    return _parted(store, names)


def _parted(store: Store, names: set[str]) -> tuple[Store, Store]:
    rest = store.only(utterance for utterance in store.utterances if utterance.name not in names)
    return rest, store.only(utterance for utterance in store.utterances if utterance.name in names)


def _candidates(store: Store) -> list[Candidate]:
    return [
        Candidate(
            u.name,
            u.speaker,
            len(u.frames) / store.config.frames_per_second,
            not u.model_labelled or bool(u.labels and u.words),
            u.detail != "untranscribed",
        )
        for u in store.utterances
    ]


def _transcribed(store: Store) -> Store:
    if store.utterances and not store.transcribed().utterances:
        raise CorpusError(f"{store.path} has no labels and no transcripts. Only training with --teacher can use it.")
    return store.transcribed()


def train_and_dev(store: Store, dev: Store | None, *, has_teacher: bool = False) -> tuple[Store, Store, str]:
    """Return the training and the dev speech, never the test part, and a sentence on where the latter is from.

    Untranscribed speech needs a teacher, and serves as dev only where dev has no other.
    """
    if has_teacher:
        train, tuning, origin = _train_and_dev(store, dev)
        return train, tuning.transcribed() if tuning.transcribed().utterances else tuning, origin
    return _train_and_dev(_transcribed(store), dev and _transcribed(dev))


def _train_and_dev(store: Store, dev: Store | None) -> tuple[Store, Store, str]:
    train = part(store, "train")
    if not train.utterances:
        raise CorpusError(f"{store.path} has only dev and test speech, and nothing to train on.")
    if dev is not None:
        chosen = part(dev, "dev") if part(dev, "dev").utterances else part(dev, "train")
        if not chosen.utterances:
            raise CorpusError(f"{dev.path} has only test speech, which is not for tuning.")
        return train, chosen, f"Dev speech: {dev.path}."
    if (own := part(store, "dev")).utterances:
        return train, own, "Dev speech: the corpus's own dev part."
    names, note = hold_out(_candidates(train), "dev")
    if not names:
        return train, train, "There is only one utterance, so it serves for tuning too."
    return *_parted(train, names), note
