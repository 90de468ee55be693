"""Deciding which tiers hold phones and which hold text, by name and by content, and whose they are."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import combinations

import numpy as np

from pipeline.base.errors import CorpusError
from pipeline.base.phones import ENGLISH, SILENCE
from pipeline.corpus.annotations.intervals import SLIP_S, Track, same_speech, shared_s
from pipeline.text.phone_sets import Symbols, are_short, fits, is_pause


class Role(Enum):
    """What a tier holds."""

    OTHER = auto()
    WORDS = auto()
    UTTERANCES = auto()
    PHONES = auto()


_ROLE_NAMES = {
    Role.OTHER: r"notes?|comments?|translations?|gloss\w*|syll[a-z]*|tones?|pos|kan|mas|events?|noises?|pitch"
    r"|stress|breaks?|misc|vowels?|consonants?",
    Role.WORDS: r"words?|ort(?:-mau)?|wort|wörter|mots?|palabras?|paraul(?:a|es)",
    Role.UTTERANCES: r"utt|utterances?|sentences?|phrases?|transcri[a-z]+|text|orth[a-z]*|trn|turns?|ipus?",
    Role.PHONES: r"(?:ph|f)on(?:e?s?|[eèé][mt][a-z]*)|phn|seg(?:ment)?s?|mau|ipa|sampa|arpa(?:bet)?",
}
_ROLE_PATTERNS = {
    role: re.compile(rf"(?<![^\W\d_])(?:{names})(?![^\W\d_])", re.IGNORECASE) for role, names in _ROLE_NAMES.items()
}
_NUMBERED_TIER = re.compile(r"^tier ?\d*$", re.IGNORECASE)
_ENOUGH_LABELS = 200
_LONG_PHONE_S = 0.2


@dataclass(frozen=True)
class LabelTier:
    """One tier of a label file. TierClassifier fills in the last three attributes.

    Attributes:
        name: Its name in a TextGrid; empty in files that have one tier without a name.
        family: Equal for the same tier in different files, which are classified together.
        track: Its labels.
        role: What it holds.
        speaker: What its name says beside the role, as `anna` in `anna - phones`.
        named: Whether its name gives the role, rather than its labels.
    """

    name: str
    family: Hashable
    track: Track
    role: Role = Role.OTHER
    speaker: str = ""
    named: bool = False

    @cached_property
    def speech(self) -> Track:
        """Its labels without the pauses."""
        return self.track[~self.track.where(is_pause)]


@dataclass
class _LabelCounts:
    """The labels seen so far in one family of tiers, and how many of them last too long for a phone."""

    names: Counter[str] = field(default_factory=Counter)
    long_labels: int = 0


class TierClassifier:
    """Decides which tiers of a corpus's label files hold phones or text, and whose they are.

    One short utterance cannot tell words from phones, so the labels of a tier are counted over many files.
    """

    def __init__(self, symbols: Symbols, phone_tier: str | None) -> None:
        self._symbols = symbols
        self._phone_tier = phone_tier
        self._counts: dict[Hashable, _LabelCounts] = defaultdict(_LabelCounts)
        self._settled: dict[Hashable, LabelTier] = {}

    def classify(self, tier: LabelTier) -> LabelTier:
        """Count a tier's labels, and return it with its role and speaker."""
        if tier.family in self._settled:
            settled = self._settled[tier.family]
            return replace(tier, role=settled.role, speaker=settled.speaker, named=settled.named)
        counts = self._counts[tier.family]
        spoken = tier.track[tier.track.where(lambda label: self._symbols[label].is_phone)]
        counts.names += self._symbols.count_phones(Counter(spoken.labels))
        counts.long_labels += int(np.sum(spoken.end_s - spoken.start_s > _LONG_PHONE_S))
        tier = _with_role(tier, counts)
        if counts.names.total() >= _ENOUGH_LABELS:
            self._settled[tier.family] = tier
        return tier

    def phones(self, tiers: Sequence[LabelTier]) -> list[LabelTier]:
        """Choose a file's tiers of phones: none, one, or one per speaker."""
        chosen = self._picked(tiers) or _named_first(
            [each for each in self._classified(tiers) if each.role is Role.PHONES]
        )
        if not _are_speakers(chosen):
            raise CorpusError(
                f"several tiers may hold the phones: {_listed(tiers, chosen)}. "
                "Pick one with --phone-tier NAME or --phone-tier NUMBER"
            )
        return chosen

    def texts(self, tiers: Sequence[LabelTier]) -> list[LabelTier]:
        """Choose a file's tiers of text: none, one, or one per speaker. Utterances are preferred to single words."""
        chosen = self._text_tiers(tiers)
        has_utterances = {tier.speaker for tier in chosen if tier.role is Role.UTTERANCES}
        chosen = [each for each in chosen if each.role is Role.UTTERANCES or each.speaker not in has_utterances]
        if not _are_speakers(chosen):
            raise CorpusError(
                f"several tiers may hold the transcript: {_listed(tiers, chosen)}. "
                "Name the right one `transcript`, and give the others names such as `notes`"
            )
        return chosen

    def speech_without_phones(self, tiers: Sequence[LabelTier], phones: LabelTier) -> list[Track]:
        """Find a speaker's words, and their utterances that lack phones. Empty `phones` under these are no silence."""
        found = []
        for tier in self._text_tiers(tiers):
            if tier.speaker == phones.speaker and tier.track is not phones.track:
                speech = tier.speech
                speech = speech[speech.where(lambda label: self._symbols[label].name != SILENCE)]
                if tier.role is Role.UTTERANCES:
                    speech = speech[shared_s(speech, [phones.speech]) <= SLIP_S]
                found.append(speech)
        return found

    def _text_tiers(self, tiers: Sequence[LabelTier]) -> list[LabelTier]:
        """The tiers that are named for text, with those that a tier of words was aligned from; failing that, any."""
        chosen = [tier for tier in self._classified(tiers) if tier.role in (Role.WORDS, Role.UTTERANCES)]
        has_utterances = {tier.speaker for tier in chosen if tier.named and tier.role is Role.UTTERANCES}
        originals = []
        for words in (tier for tier in chosen if tier.named and tier.speaker not in has_utterances):
            if len(found := [tier for tier in chosen if not tier.named and _is_original_of(tier, words)]) == 1:
                originals.append(replace(found[0], role=Role.UTTERANCES, speaker=words.speaker))
        return _named_first(chosen) + originals

    def other_speakers(self, tiers: Sequence[LabelTier], phones: Sequence[LabelTier]) -> list[LabelTier]:
        """Find the tiers of speakers who have text but no phones, as an interviewer often has."""
        speakers = {tier.speaker for tier in phones}
        if "" in speakers:
            return []
        return [
            tier
            for tier in self._classified(tiers)
            if tier.role in (Role.WORDS, Role.UTTERANCES)
            and tier.speaker not in {"", *speakers}
            and not any(same_speech(tier.speech, other.speech) for other in phones)
        ]

    def _classified(self, tiers: Sequence[LabelTier]) -> list[LabelTier]:
        """Classify a file's tiers, but for the empty ones of a TextGrid, which are not filled in yet."""
        return [self.classify(t) for t in tiers if not (t.name and all(map(is_pause, t.track.labels)))]

    def _picked(self, tiers: Sequence[LabelTier]) -> list[LabelTier]:
        """The tiers that --phone-tier means. Files without tier names only answer to a number."""
        if self._phone_tier is None:
            return []
        wanted = self._phone_tier.casefold()
        picked = (
            [tier for tier in tiers if tier.name.casefold() == wanted]
            or [tier for number, tier in enumerate(tiers, 1) if str(number) == wanted]
            or [tier for tier in tiers if wanted in tier.name.casefold()]
        )
        if not picked and any(tier.name for tier in tiers):
            names = ", ".join(repr(tier.name) for tier in tiers)
            raise CorpusError(f"no tier matches --phone-tier {self._phone_tier}; the tiers are {names}")
        pattern = re.compile(re.escape(wanted), re.IGNORECASE)
        speakers = [_speaker(tier.name, pattern) for tier in picked] if picked[1:] else [""] * len(picked)
        return [replace(t, role=Role.PHONES, speaker=s, named=True) for t, s in zip(picked, speakers, strict=True)]


def _with_role(tier: LabelTier, counts: _LabelCounts) -> LabelTier:
    """Give a tier its role by its name, or else by the labels of its family."""
    names = counts.names
    for role, pattern in _ROLE_PATTERNS.items():
        if pattern.search(tier.name) and (role is not Role.PHONES or are_short(names)):
            # `transcription` is a common name for a tier of phones too.
            of_phones = role is Role.UTTERANCES and len(names) > 2 and _look_like_phones(counts)
            speaker = _speaker(tier.name, pattern)
            return replace(tier, role=Role.PHONES if of_phones else role, speaker=speaker, named=True)
    if _look_like_phones(counts):
        # One mark over and over flags places in the speech.
        role = Role.OTHER if tier.name and len(names) == 1 else Role.PHONES
    else:
        phrases = sum(count for name, count in names.items() if " " in name)
        role = Role.UTTERANCES if phrases > 0.1 * names.total() else Role.WORDS
    return replace(tier, role=role, speaker=_speaker(tier.name, _NUMBERED_TIER))


def _look_like_phones(counts: _LabelCounts) -> bool:
    names = counts.names
    brief = 2 * counts.long_labels < names.total()
    return are_short(names) and (brief or are_short(names, letters=1.5) or fits(names, ENGLISH))


def _speaker(tier_name: str, role_pattern: re.Pattern[str]) -> str:
    return role_pattern.sub("", tier_name).strip(" -_@:.,/()[]")


def _is_original_of(tier: LabelTier, words: LabelTier) -> bool:
    """Whether a tier holds the utterances behind a tier of `words`: it has their speaker's name, or their wording."""
    if words.speaker:
        return tier.speaker == words.speaker
    own, theirs = (set(re.findall(r"\w+", " ".join(each.speech.labels).casefold())) for each in (tier, words))
    return tier.role is Role.UTTERANCES and 2 * len(own & theirs) >= max(len(own), len(theirs))


def _named_first(chosen: list[LabelTier]) -> list[LabelTier]:
    """Keep the tiers whose names give their role, or all if there are none."""
    return [tier for tier in chosen if tier.named] or chosen


def _are_speakers(chosen: Sequence[LabelTier]) -> bool:
    """Whether each tier is another person's. Two layers of the same speech coincide; people take turns."""
    speakers = {tier.speaker for tier in chosen}
    return len(chosen) < 2 or (
        len(speakers - {""}) == len(chosen)
        and not any(same_speech(one.speech, other.speech) for one, other in combinations(chosen, 2))
    )


def _listed(tiers: Sequence[LabelTier], chosen: Sequence[LabelTier]) -> str:
    numbered = (pair for pair in enumerate(tiers, 1) if any(tier.track is pair[1].track for tier in chosen))
    return ", ".join(f"{tier.name!r} (number {number})" for number, tier in numbered)
