"""Deciding which tiers hold phones and which hold text, by name and by content, and whose they are."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import combinations

import numpy as np

from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.files import Names
from pipeline.base.messages import some
from pipeline.base.phones import ENGLISH, SILENCE
from pipeline.corpus.annotations.intervals import SLIP_S, Track, same_edges, same_speech, shared_s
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
_CODING_NAMES = r"styles?|codes?|coding|topics?|themes?|tasks?|sections?|contexts?|activity|gestures?|gaze"
"""These yield to the names above, as in `task transcript`."""
_ROLE_PATTERNS = [
    (role, re.compile(rf"(?<![^\W\d_])(?:{names})(?![^\W\d_])", re.IGNORECASE))
    for role, names in (*_ROLE_NAMES.items(), (Role.OTHER, _CODING_NAMES))
]
_ALIGNED_TIER = re.compile(r"(.+) - (words|phones)")
_INTERLINEAR_TIER = re.compile(r"^(?:ref|id|ft\w?|fe|fn|mb|ge|gn|gl|ps|nt)(?:@|$)|-(?:gls|segnum|lit)\b")
"""The tiers that Toolbox and FLEx add to an ELAN file."""
_NUMBERED_TIER = re.compile(r"tier ?\d*", re.IGNORECASE)
_ENOUGH_LABELS = 200
_LONG_PHONE_S = 0.2
_LONG_BACKCHANNEL_S = 2.0


@dataclass(frozen=True)
class LabelTier:
    """One tier of a label file. TierClassifier fills in `role`, `speaker` and `named`.

    Attributes:
        name: Its name in a TextGrid; empty in files that have one tier without a name.
        family: Equal for the same tier in different files, which are classified together. None where the format
            itself says that the tier is a speaker's transcript.
        track: Its labels.
        role: What it holds.
        speaker: What its name says beside the role, as `anna` in `anna - phones`.
        named: Whether its name gives the role, rather than its labels.
        participant: In an ELAN file, whose it is.
        depth: In an ELAN file, how many tiers it depends on.
        is_loose: Whether its times are only roughly those of the speech, as in subtitles.
    """

    name: str
    family: Hashable
    track: Track
    role: Role = Role.OTHER
    speaker: str = ""
    named: bool = False
    participant: str | None = None
    depth: int = 0
    is_loose: bool = False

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

    def __init__(self, symbols: Symbols, phone_tier: str | None, text_tiers: Sequence[str] = ()) -> None:
        self._symbols = symbols
        self._phone_tier = phone_tier
        self._text_picks = text_tiers
        self._picks_found: dict[str, bool] = {}
        self._speech_names: dict[str, None] = {}
        self._other_names: dict[str, None] = {}
        self._counts: dict[Hashable, _LabelCounts] = defaultdict(_LabelCounts)
        self._settled: dict[Hashable, LabelTier] = {}

    def classify(self, tier: LabelTier) -> LabelTier:
        """Count a tier's labels, and return it with its role and speaker."""
        if tier.family is None:
            return tier
        settled = self._settled.get(tier.family) or self._count(tier)
        speaker = settled.speaker if tier.participant is None else tier.participant
        return replace(tier, role=settled.role, speaker=speaker, named=settled.named)

    def _count(self, tier: LabelTier) -> LabelTier:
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
        texts = self._picked_texts(tiers)
        chosen = self._picked_phones(tiers) or _named_first(
            [each for each in self._classified(tiers) if each.role is Role.PHONES and not _is_among(each, texts)]
        )
        speakers = {tier.speaker for tier in chosen} - {""}
        if len(chosen) > 1 and (
            len(speakers) < len(chosen)
            or (
                any(same_speech(one.speech, other.speech) for one, other in combinations(chosen, 2))
                and not speakers <= self._speakers(tiers)
            )
        ):
            raise CorpusError(
                f"several tiers may hold the phones: {_listed(tiers, chosen)}. "
                "Pick one with --phone-tier NAME or --phone-tier NUMBER"
            )
        return chosen

    def texts(self, tiers: Sequence[LabelTier]) -> list[LabelTier]:
        """Choose a file's tiers of text: none, one, or one per speaker. Utterances are preferred to single words."""
        picked = self._picked_texts(tiers)
        if self._text_picks and not picked and any(tier.name for tier in tiers):
            raise CorpusError(f"no tier matches --tiers {','.join(self._text_picks)}; it has {_listed(tiers, tiers)}")
        candidates = self._text_tiers(tiers)
        chosen = picked or _one_per_speaker(candidates)
        if not picked and not _are_speakers(chosen):
            raise CorpusError(
                f"several tiers may hold the transcript: {_listed(tiers, chosen)}. "
                "Name those that hold speech, one for each speaker, with --tiers NAME,NAME"
            )
        for tier in self._classified(tiers) if chosen else ():
            if _is_among(tier, chosen):
                self._speech_names[tier.name] = None
            elif tier.role is not Role.PHONES and not _is_among(tier, candidates):
                self._other_names[tier.name] = None
        return sorted(chosen, key=lambda tier: [each.track is tier.track for each in tiers].index(True))

    def describe_tiers(self) -> list[str]:
        """Say which tiers were taken for speech, if others were not."""
        if not self._other_names:
            return []
        speech, others = (some(map(repr, filter(None, names))) for names in (self._speech_names, self._other_names))
        return [f"Tiers taken for speech: {speech}; not {others}. --tiers names those that hold speech."]

    def require_picked_found(self) -> None:
        """Raise SettingError for a name in --tiers that no file has, since a typo would lose a speaker."""
        if missing := [name for name, is_found in self._picks_found.items() if not is_found]:
            raise SettingError(f"--tiers: no file has a tier or speaker {some(map(repr, missing))}")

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
        """The tiers that are named for text, those that a tier of words was aligned from, and other people's speech."""
        texts = [tier for tier in self._classified(tiers) if tier.role in (Role.WORDS, Role.UTTERANCES)]
        chosen = [tier for tier in texts if tier.named]
        if picked := self._picked_texts(tiers):
            speakers = {tier.speaker for tier in picked}
            timed = [tier for tier in chosen if tier.role is Role.WORDS and tier.speaker in {"", *speakers}]
            return picked + [tier for tier in timed if not _is_among(tier, picked)]
        unnamed = [tier for tier in texts if not tier.named]
        unnamed = [tier for tier in unnamed if tier.depth == min(t.depth for t in unnamed if t.speaker == tier.speaker)]
        has_utterances = {tier.speaker for tier in chosen if tier.role is Role.UTTERANCES}
        for words in [tier for tier in chosen if tier.speaker not in has_utterances]:
            if len(found := [tier for tier in unnamed if _is_original_of(tier, words)]) == 1:
                chosen.append(replace(found[0], role=Role.UTTERANCES, speaker=words.speaker))
        return chosen + [
            tier
            for tier in unnamed
            if not any(_describes(tier, other) for other in texts)
            and not any(tier.track is other.track or not tier.speaker or _may_be_one(tier, other) for other in chosen)
        ]

    def _speakers(self, tiers: Sequence[LabelTier]) -> set[str]:
        """Who speaks in a file by its tiers of text; nobody where these leave a doubt."""
        picked = self._picked_texts(tiers)
        chosen = picked or _one_per_speaker(self._text_tiers(tiers))
        return {tier.speaker for tier in chosen} if picked or _are_speakers(chosen) else set()

    def other_speakers(self, tiers: Sequence[LabelTier], phones: Sequence[LabelTier]) -> list[LabelTier]:
        """Find the tiers of speakers who have text but no phones, as an interviewer often has."""
        speakers = {tier.speaker for tier in phones}
        if "" in speakers:
            return []
        are_told_apart = speakers <= self._speakers(tiers)
        return [
            tier
            for tier in self._text_tiers(tiers)
            if tier.speaker not in {"", *speakers}
            and (are_told_apart or not any(same_speech(tier.speech, other.speech) for other in phones))
        ]

    def _classified(self, tiers: Sequence[LabelTier]) -> list[LabelTier]:
        """Classify a file's tiers, but for the empty ones of a TextGrid, which are not filled in yet."""
        return [self.classify(t) for t in tiers if not (t.name and all(map(is_pause, t.track.labels)))]

    def _picked_texts(self, tiers: Sequence[LabelTier]) -> list[LabelTier]:
        """The tiers that --tiers means: by name, by number, or else by speaker."""
        if not self._text_picks or not any(tier.name for tier in tiers):
            return []
        classified = self._classified(tiers)
        texts = _one_per_speaker([tier for tier in classified if tier.role in (Role.WORDS, Role.UTTERANCES)])

        def find(name: str) -> list[LabelTier]:
            wanted = name.strip().casefold()
            return (
                [tier for tier in tiers if tier.name.strip().casefold() == wanted]
                or [tier for number, tier in enumerate(tiers, 1) if str(number) == wanted]
                or _named_first([tier for tier in texts if tier.speaker.casefold() == wanted])
            )

        found = []
        for pick in self._text_picks:
            for name in filter(str.strip, [pick] if find(pick) else pick.split(",")):
                found += (matches := find(name))
                self._picks_found[name] = bool(matches) or self._picks_found.get(name, False)
        picked = [
            tier
            if tier.role in (Role.WORDS, Role.UTTERANCES)
            else replace(tier, role=Role.UTTERANCES, speaker=tier.participant or tier.name)
            for tier in classified
            if _is_among(tier, found)
        ]
        uses = Counter(tier.speaker for tier in picked)
        names = Names()
        return [t if uses[t.speaker] == 1 else replace(t, speaker=names.claim(t.name)) for t in picked]

    def _picked_phones(self, tiers: Sequence[LabelTier]) -> list[LabelTier]:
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
    if (ours := _ALIGNED_TIER.fullmatch(tier.name)) and (ours[2] == "words" or are_short(names)):
        return replace(tier, role=Role[ours[2].upper()], speaker=ours[1].strip(), named=True)
    if tier.participant is not None and _INTERLINEAR_TIER.search(tier.name):
        return replace(tier, role=Role.OTHER, named=True)
    for role, pattern in _ROLE_PATTERNS:
        if pattern.search(tier.name) and (role is not Role.PHONES or are_short(names)):
            # `transcription` is a common name for a tier of phones too.
            of_phones = role is Role.UTTERANCES and len(names) > 2 and _look_like_phones(counts)
            speaker = _speaker(tier.name, pattern)
            return replace(tier, role=Role.PHONES if of_phones else role, speaker=speaker, named=True)
    if _look_like_phones(counts):
        # One mark over and over flags places in the speech, and ELAN's tiers hold codes more often than phones.
        role = Role.OTHER if (tier.name and len(names) == 1) or tier.participant is not None else Role.PHONES
    else:
        phrases = sum(count for name, count in names.items() if name.split()[1:])
        role = Role.UTTERANCES if phrases > 0.1 * names.total() else Role.WORDS
    return replace(tier, role=role, speaker="" if _NUMBERED_TIER.fullmatch(tier.name) else tier.name.strip())


def _look_like_phones(counts: _LabelCounts) -> bool:
    names = counts.names
    brief = 2 * counts.long_labels < names.total()
    return are_short(names) and (brief or are_short(names, letters=1.5) or fits(names, ENGLISH))


def _speaker(tier_name: str, role_pattern: re.Pattern[str]) -> str:
    """What is left of a tier's name without its role: `Ann (left)` of `Ann (left) [words]`."""
    rest = re.sub(r"\(\s*\)|\[\s*\]", "", role_pattern.sub("", tier_name)).strip(" -_@:.,/")
    return rest[1:-1] if re.fullmatch(r"[(\[][^()\[\]]*[)\]]", rest) else rest


def speaker_in(tier_name: str) -> str:
    """Find the speaker in the name of an ELAN tier that names no participant.

    >>> speaker_in("tx@Ann"), speaker_in("Ann utterances"), speaker_in("Ann"), speaker_in("default")
    ('Ann', 'Ann', 'Ann', '')
    """
    if "@" in tier_name:
        return tier_name.rpartition("@")[2]
    if tier_name in ("default", "tx") or _INTERLINEAR_TIER.search(tier_name):
        return ""
    pattern = next(
        (pattern for role, pattern in _ROLE_PATTERNS if role is not Role.OTHER and pattern.search(tier_name)), None
    )
    return _speaker(tier_name, pattern) if pattern else tier_name


def _is_original_of(tier: LabelTier, words: LabelTier) -> bool:
    """Whether a tier holds the utterances behind a tier of `words`: it has their speaker's name, or their wording."""
    if words.speaker:
        return tier.speaker == words.speaker
    return tier.role is Role.UTTERANCES and _same_wording(tier, words)


def _same_wording(one: LabelTier, other: LabelTier) -> bool:
    own, theirs = (set(re.findall(r"\w+", " ".join(each.speech.labels).casefold())) for each in (one, other))
    return 2 * len(own & theirs) >= max(len(own), len(theirs))


def _describes(tier: LabelTier, other: LabelTier) -> bool:
    """Whether a tier classifies the speech of another, as one of topics or styles does.

    It lies over that speech with far too little text for its time. So does a listener's `mm`, but that is brief and
    has edges of its own.
    """

    def pace(speech: Track) -> float:  # Bytes put scripts with a character per syllable on a par with alphabets.
        return len("".join(speech.labels).encode()) / max(float(np.sum(speech.end_s - speech.start_s)), SLIP_S)

    own, theirs = tier.speech, other.speech
    return (
        len(own) > 0
        and 3 * pace(own) < pace(theirs)
        and same_speech(own, theirs, share=0.5)
        and (bool(np.median(own.end_s - own.start_s) > _LONG_BACKCHANNEL_S) or same_edges(own, theirs))
    )


def _may_be_one(one: LabelTier, other: LabelTier) -> bool:
    """Whether two tiers of text may be one person's. Two people share neither their edges nor their wording."""
    if one.speaker == other.speaker:
        return True
    if one.family is None or one.participant not in (None, speaker_in(one.name)):  # The file says who speaks.
        return False
    return same_speech(one.speech, other.speech) and (
        not (one.speaker and other.speaker)
        or _same_wording(one, other)
        or same_edges(*sorted((one.speech, other.speech), key=len))
    )


def _one_per_speaker(texts: Sequence[LabelTier]) -> list[LabelTier]:
    """Drop the tiers of words of those speakers who have one of utterances. Plain `words` are whoever's they match."""
    utterances = [tier for tier in texts if tier.role is Role.UTTERANCES]

    def repeats(words: LabelTier, other: LabelTier) -> bool:
        return words.speaker == other.speaker or (not words.speaker and same_speech(words.speech, other.speech))

    return [tier for tier in texts if tier.role is Role.UTTERANCES or not any(repeats(tier, u) for u in utterances)]


def _is_among(tier: LabelTier, tiers: Sequence[LabelTier]) -> bool:
    return any(tier.track is other.track for other in tiers)


def _named_first(chosen: list[LabelTier]) -> list[LabelTier]:
    """Keep the tiers whose names give their role, or all if there are none."""
    return [tier for tier in chosen if tier.named] or chosen


def _are_speakers(texts: Sequence[LabelTier]) -> bool:
    """Whether each tier of text is another person's."""
    return not any(_may_be_one(one, other) for one, other in combinations(texts, 2))


def _listed(tiers: Sequence[LabelTier], chosen: Sequence[LabelTier]) -> str:
    numbered = (pair for pair in enumerate(tiers, 1) if _is_among(pair[1], chosen))
    return ", ".join(f"{tier.name!r} (number {number})" for number, tier in numbered)
