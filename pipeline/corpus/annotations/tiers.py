"""Telling which tiers hold phones and which hold text, by name and by content, and whose they are."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pipeline.base.errors import CorpusError
from pipeline.base.phones import ENGLISH, SILENCE
from pipeline.corpus.annotations.intervals import SLIP_S, Track, same_speech, shared_s
from pipeline.text.phone_sets import Symbols, are_short, fits, is_pause


class Role(Enum):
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
    """Tiers of one `family` are the same tier in different files, and are judged together."""

    name: str
    family: Hashable
    track: Track

    @cached_property
    def speech(self) -> Track:
        return self.track[~self.track.where(is_pause)]


class SpeakerTier(NamedTuple):
    """A tier with its role. `speaker` is what its name says beside the role; empty if nothing."""

    tier: LabelTier
    role: Role
    speaker: str
    named: bool


@dataclass
class _Evidence:
    names: Counter[str] = field(default_factory=Counter)
    long_labels: int = 0


class TierJudge:
    """One short utterance cannot tell words from phones, so evidence is pooled over files."""

    def __init__(self, symbols: Symbols, phone_tier: str | None) -> None:
        self._symbols = symbols
        self._phone_tier = phone_tier
        self._evidence: dict[Hashable, _Evidence] = defaultdict(_Evidence)
        self._settled: dict[Hashable, SpeakerTier] = {}

    def learn(self, tier: LabelTier) -> SpeakerTier:
        if tier.family in self._settled:
            return self._settled[tier.family]._replace(tier=tier)
        evidence = self._evidence[tier.family]
        spoken = tier.track[tier.track.where(lambda label: self._symbols[label].is_phone)]
        evidence.names += self._symbols.count_phones(Counter(spoken.labels))
        evidence.long_labels += int(np.sum(spoken.end_s - spoken.start_s > _LONG_PHONE_S))
        voice = _judge(tier, evidence)
        if evidence.names.total() >= _ENOUGH_LABELS:
            self._settled[tier.family] = voice
        return voice

    def phones(self, tiers: Sequence[LabelTier]) -> list[SpeakerTier]:
        """No tier, the one phone tier, or one per speaker."""
        voices = self._picked(tiers) or _named_first([v for v in self._voices(tiers) if v.role is Role.PHONES])
        if not _are_speakers(voices):
            raise CorpusError(
                f"several tiers may hold the phones: {_listed(tiers, voices)}. "
                "Pick one with --phone-tier NAME or --phone-tier NUMBER"
            )
        return voices

    def texts(self, tiers: Sequence[LabelTier]) -> list[SpeakerTier]:
        """No tier, the one tier of text, or one per speaker. Utterances are preferred to single words."""
        voices = self._text_voices(tiers)
        has_utterances = {voice.speaker for voice in voices if voice.role is Role.UTTERANCES}
        voices = [v for v in voices if v.role is Role.UTTERANCES or v.speaker not in has_utterances]
        if not _are_speakers(voices):
            raise CorpusError(
                f"several tiers may hold the transcript: {_listed(tiers, voices)}. "
                "Name the right one `transcript`, and give the others names such as `notes`"
            )
        return voices

    def speech_without_phones(self, tiers: Sequence[LabelTier], phones: SpeakerTier) -> list[Track]:
        """Where empty labels in a speaker's tier of phones are no silence: words, and utterances without any phone."""
        found = []
        for voice in self._text_voices(tiers):
            if voice.speaker == phones.speaker and voice.tier is not phones.tier:
                speech = voice.tier.speech
                speech = speech[speech.where(lambda label: self._symbols[label].name != SILENCE)]
                if voice.role is Role.UTTERANCES:
                    speech = speech[shared_s(speech, [phones.tier.speech]) <= SLIP_S]
                found.append(speech)
        return found

    def _text_voices(self, tiers: Sequence[LabelTier]) -> list[SpeakerTier]:
        """The tiers that are named for text, with those that a tier of words was aligned from; failing that, any."""
        voices = [voice for voice in self._voices(tiers) if voice.role in (Role.WORDS, Role.UTTERANCES)]
        has_utterances = {voice.speaker for voice in voices if voice.named and voice.role is Role.UTTERANCES}
        originals = []
        for words in (voice for voice in voices if voice.named and voice.speaker not in has_utterances):
            if len(found := [voice for voice in voices if not voice.named and _is_original_of(voice, words)]) == 1:
                originals.append(found[0]._replace(role=Role.UTTERANCES, speaker=words.speaker))
        return _named_first(voices) + originals

    def bystanders(self, tiers: Sequence[LabelTier], phones: Sequence[SpeakerTier]) -> list[SpeakerTier]:
        """Speakers who have text but no phones beside those who do, as an interviewer often has."""
        speakers = {voice.speaker for voice in phones}
        if "" in speakers:
            return []
        return [
            voice
            for voice in self._voices(tiers)
            if voice.role in (Role.WORDS, Role.UTTERANCES)
            and voice.speaker not in {"", *speakers}
            and not any(same_speech(voice.tier.speech, other.tier.speech) for other in phones)
        ]

    def _voices(self, tiers: Sequence[LabelTier]) -> list[SpeakerTier]:
        """An empty tier of a TextGrid is not filled in yet; other files may truly label only silence."""
        return [self.learn(t) for t in tiers if not (t.name and all(map(is_pause, t.track.labels)))]

    def _picked(self, tiers: Sequence[LabelTier]) -> list[SpeakerTier]:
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
        return [SpeakerTier(t, Role.PHONES, _speaker(t.name, pattern) if picked[1:] else "", True) for t in picked]


def _judge(tier: LabelTier, evidence: _Evidence) -> SpeakerTier:
    names = evidence.names
    for role, pattern in _ROLE_PATTERNS.items():
        if pattern.search(tier.name) and (role is not Role.PHONES or are_short(names)):
            # `transcription` is a common name for a tier of phones too.
            of_phones = role is Role.UTTERANCES and len(names) > 2 and _look_like_phones(evidence)
            return SpeakerTier(tier, Role.PHONES if of_phones else role, _speaker(tier.name, pattern), named=True)
    if _look_like_phones(evidence):
        # One mark over and over flags places in the speech.
        role = Role.OTHER if tier.name and len(names) == 1 else Role.PHONES
    else:
        phrases = sum(count for name, count in names.items() if " " in name)
        role = Role.UTTERANCES if phrases > 0.1 * names.total() else Role.WORDS
    return SpeakerTier(tier, role, _speaker(tier.name, _NUMBERED_TIER), named=False)


def _look_like_phones(evidence: _Evidence) -> bool:
    names = evidence.names
    brief = 2 * evidence.long_labels < names.total()
    return are_short(names) and (brief or are_short(names, letters=1.5) or fits(names, ENGLISH))


def _speaker(tier_name: str, role_pattern: re.Pattern[str]) -> str:
    return role_pattern.sub("", tier_name).strip(" -_@:.,/()[]")


def _is_original_of(voice: SpeakerTier, words: SpeakerTier) -> bool:
    """Whether a tier holds the utterances behind a tier of `words`: it has their speaker's name, or their wording."""
    if words.speaker:
        return voice.speaker == words.speaker
    own, theirs = (set(re.findall(r"\w+", " ".join(each.tier.speech.labels).casefold())) for each in (voice, words))
    return voice.role is Role.UTTERANCES and 2 * len(own & theirs) >= max(len(own), len(theirs))


def _named_first(voices: list[SpeakerTier]) -> list[SpeakerTier]:
    return [voice for voice in voices if voice.named] or voices


def _are_speakers(voices: Sequence[SpeakerTier]) -> bool:
    """Whether each tier is another person's. Two layers of the same speech coincide; people take turns."""
    speakers = {voice.speaker for voice in voices}
    return len(voices) < 2 or (
        len(speakers - {""}) == len(voices)
        and not any(same_speech(one.tier.speech, other.tier.speech) for one, other in combinations(voices, 2))
    )


def _listed(tiers: Sequence[LabelTier], voices: Sequence[SpeakerTier]) -> str:
    numbered = (pair for pair in enumerate(tiers, 1) if any(voice.tier is pair[1] for voice in voices))
    return ", ".join(f"{tier.name!r} (number {number})" for number, tier in numbered)
