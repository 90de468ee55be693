"""Choosing the label file that gives an entry its phones, and the one that gives its text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import CorpusError, FormatError
from pipeline.base.messages import Findings
from pipeline.corpus.annotations.intervals import Track, fill_gaps, mend, with_noise
from pipeline.corpus.annotations.label_files import IN_MANIFEST, LabelFile, Match, Matcher
from pipeline.corpus.annotations.tiers import LabelTier, Role, SpeakerTier, TierJudge
from pipeline.corpus.layouts.listing import Entry
from pipeline.corpus.recordings import Recorded

_ENTRIES_PREVIEWED = 5
_TRANSCRIPT_KINDS = ("TextGrid", ".lab", ".txt")


class FoundPhones(NamedTuple):
    """A mended track for each speaker's name, and the speech of those who have no phones."""

    file: LabelFile
    tracks: dict[str, Track]
    bystanders: dict[str, Track]


class FoundText(NamedTuple):
    """A plain transcript, or tiers of text with times counted from the recording's start."""

    kind: str
    content: str | list[SpeakerTier]
    path: Path | None = None


@dataclass
class RecordingLabels:
    """The labels of one recording. Each file is read once, however many entries share it.

    They are the user's, or with `guesses` only those that phonepipe wrote and nobody has corrected.
    """

    recorded: Recorded
    matcher: Matcher
    judge: TierJudge
    findings: Findings
    guesses: bool = False
    _found: dict[tuple[int, bool], list[Match]] = field(default_factory=dict, init=False)
    _contents: dict[LabelFile, list[LabelTier] | str] = field(default_factory=dict, init=False)
    _phones: dict[LabelFile, FoundPhones | None] = field(default_factory=dict, init=False)
    _texts: dict[LabelFile, list[SpeakerTier]] = field(default_factory=dict, init=False)

    def show_to_judge(self) -> None:
        """Let the judge see some tiers before any is judged."""
        for entry in self.recorded.entries[:_ENTRIES_PREVIEWED]:
            with suppress(CorpusError, FormatError):  # Reported when the entry's turn comes.
                for tier in chain.from_iterable(map(self._tiers, self._matches(entry))):
                    self.judge.learn(tier)

    def phones(self, entry: Entry, start_s: float, end_s: float) -> FoundPhones | None:
        for match in self._matches(entry):
            if match.file.kind not in (".txt", ".wrd"):
                if match.file not in self._phones:
                    span = (start_s, end_s) if match.of_utterance else (0.0, self.recorded.recording.duration_s)
                    self._phones[match.file] = self._mended_phones(match, *span)
                if found := self._phones[match.file]:
                    return found
        return None

    def text(self, entry: Entry) -> FoundText | None:
        """A transcript if there is one, and otherwise timed words."""
        timed_words = None
        for found in self._candidate_texts(entry):
            if isinstance(found.content, str) or found.content[0].role is Role.UTTERANCES:
                return found
            timed_words = timed_words or found
        others = (match for match in self._matches(entry) if match.file.kind not in _TRANSCRIPT_KINDS)
        return timed_words or next(self._texts_in(list(others), entry), None)

    def why_none(self, entry: Entry) -> str:
        """The reason that an entry has neither phones nor text."""
        for match in self._matches(entry):
            content = self._content(match)
            if not isinstance(content, str):
                return f"{match.file} has no tier with phones or text in it"
            if not content.strip():
                return f"its transcript {match.file} is empty"
            return f"{match.file} has no times, so it cannot serve the several utterances of its recording"
        if entry.text is not None:
            return "its transcript is empty"
        return "has no labels and no transcript: give it a .TextGrid, .lab, .phn or .txt file of its stem"

    def _candidate_texts(self, entry: Entry) -> Iterator[FoundText]:
        def transcripts(matches: Sequence[Match]) -> Iterator[FoundText]:
            return self._texts_in([match for match in matches if match.file.kind in _TRANSCRIPT_KINDS], entry)

        yield from transcripts(self._files(entry, given=True))
        if entry.text and not self.guesses:
            yield FoundText("the layout's own", entry.text)
        yield from transcripts(self._files(entry, given=False))

    def _texts_in(self, matches: Sequence[Match], entry: Entry) -> Iterator[FoundText]:
        for match in matches:
            content = self._content(match)
            if isinstance(content, str):
                if content.strip() and (match.of_utterance or len(self.recorded.entries) == 1):
                    yield FoundText(match.file.kind, content, match.file.path)
                continue
            if match.file not in self._texts:
                offset_s = entry.start_s if match.of_utterance else 0.0
                tiers = [replace(tier, track=tier.track.shifted(offset_s)) for tier in content]
                with _naming(match.file):
                    self._texts[match.file] = self.judge.texts(tiers)
            if voices := self._texts[match.file]:
                yield FoundText(match.file.kind, voices, match.file.path)

    def _mended_phones(self, match: Match, start_s: float, end_s: float) -> FoundPhones | None:
        tiers = self._tiers(match)
        tracks = {}
        with _naming(match.file):
            voices = self.judge.phones(tiers)
            for voice in voices:
                track = mend(voice.tier.track, end_s - start_s, self.findings.mended)
                match.file.check_coverage(track, end_s - start_s)
                if span := match.file.silent_span(track):
                    track = fill_gaps(track, span[0], min(span[1], end_s - start_s))
                if match.file.kind == "TextGrid":
                    track = with_noise(track, self.judge.speech_without_phones(tiers, voice))
                tracks[voice.speaker] = track.shifted(start_s)
        if not tracks:
            return None
        bystanders = {v.speaker: v.tier.speech.shifted(start_s) for v in self.judge.bystanders(tiers, voices)}
        return FoundPhones(match.file, tracks, bystanders)

    def _matches(self, entry: Entry) -> Iterator[Match]:
        yield from self._files(entry, given=True)
        if entry.phones and not self.guesses:
            alignment = {entry.name: list(entry.phones)}
            file = LabelFile(Path((entry.line or "").rpartition(", ")[0]), IN_MANIFEST, entry.name, alignment)
            yield Match(file, of_utterance=False)
        yield from self._files(entry, given=False)

    def _files(self, entry: Entry, *, given: bool) -> list[Match]:
        if (key := (id(entry), given)) not in self._found:
            find = self.matcher.given if given else self.matcher.beside
            self._found[key] = find(entry, guesses=self.guesses)
        return self._found[key]

    def _content(self, match: Match) -> list[LabelTier] | str:
        if match.file not in self._contents:
            self._contents[match.file] = match.file.read(self.recorded.sample_rate)
        return self._contents[match.file]

    def _tiers(self, match: Match) -> list[LabelTier]:
        content = self._content(match)
        return [] if isinstance(content, str) else content


@contextmanager
def _naming(file: LabelFile) -> Iterator[None]:
    try:
        yield
    except CorpusError as error:
        raise CorpusError(f"{file}: {error}") from error
