"""Choosing, among a recording's label files, those that give its utterances their phones and their text."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import CorpusError, FormatError
from pipeline.base.messages import Findings
from pipeline.corpus.annotations.intervals import (
    Track,
    fill_gaps,
    mend,
    with_noise,
)
from pipeline.corpus.annotations.label_files import IN_MANIFEST, SUBTITLES, LabelFile, LabelMatcher
from pipeline.corpus.annotations.sound import match_channels, utterances_of_cues
from pipeline.corpus.annotations.tiers import LabelTier, Role, TierClassifier
from pipeline.corpus.records import Recording, Utterance

_ENTRIES_PREVIEWED = 5
_TRANSCRIPT_KINDS = ("TextGrid", "ELAN", ".lab", ".txt", *SUBTITLES)


class PhoneSource(NamedTuple):
    """An utterance's phone times: a mended track per speaker, and the speech of `others`, who have no phones."""

    file: LabelFile
    tracks: dict[str, Track]
    others: dict[str, Track]


class TextSource(NamedTuple):
    """An utterance's text: a plain transcript, or tiers whose times count from the recording's start."""

    kind: str
    content: str | list[LabelTier]
    path: Path | None = None
    textgrid: Path | None = None


@dataclass
class RecordingLabels:
    """Chooses the label file that gives each of a recording's `entries` its phones, and the one that gives its text.

    Each file is read once. Only the user's files count, or with `guesses` only the model-labelled ones. A TextGrid
    whose other tiers alone were edited is the user's for its text, and model-labelled for its phones.
    Subtitles are joined into utterances of up to `longest_s`.
    """

    recording: Recording
    entries: Sequence[Utterance]
    matcher: LabelMatcher
    classifier: TierClassifier
    findings: Findings
    longest_s: float = math.inf
    guesses: bool = False
    _found: dict[tuple[int, bool], list[LabelFile]] = field(default_factory=dict, init=False)
    _contents: dict[LabelFile, list[LabelTier] | str] = field(default_factory=dict, init=False)
    _phones: dict[LabelFile, PhoneSource | None] = field(default_factory=dict, init=False)
    _texts: dict[LabelFile, list[LabelTier]] = field(default_factory=dict, init=False)
    _channels: dict[Path | None, dict[str, int]] = field(default_factory=dict, init=False)

    def preview(self) -> None:
        """Show the classifier some tiers, so that it does not decide on the first file alone."""
        for entry in self.entries[:_ENTRIES_PREVIEWED]:
            with suppress(CorpusError, FormatError):  # Reported when the entry's turn comes.
                for tier in chain.from_iterable(map(self._tiers, self._all_files(entry))):
                    self.classifier.classify(tier)

    def phones(self, entry: Utterance, start_s: float, end_s: float) -> PhoneSource | None:
        """Find the best file that has phone times for an entry."""
        for file in self._all_files(entry):
            is_wanted = self.guesses or not self.matcher.has_guessed_phones(file.path)
            if is_wanted and file.kind not in (".wrd", *SUBTITLES):
                if file not in self._phones:
                    span = (start_s, end_s) if file.is_of_utterance(entry) else (0.0, self.recording.duration_s)
                    self._phones[file] = self._mended_phones(file, *span)
                if found := self._phones[file]:
                    return found
        return None

    def word_tiers(self, entry: Utterance) -> dict[str, Track]:
        """Find each speaker's timed words for an entry, without pauses and timed from the recording's start."""
        for file in self._all_files(entry):
            offset_s = entry.start_s if file.is_of_utterance(entry) else 0.0
            tiers = map(self.classifier.classify, self._tiers(file))
            if found := {tier.speaker: tier.speech.shifted(offset_s) for tier in tiers if tier.role is Role.WORDS}:
                return found
        return {}

    def text(self, entry: Utterance) -> TextSource | None:
        """Find an entry's transcript, or else its timed words."""
        timed_words = None
        for found in self._candidate_texts(entry):
            if isinstance(found.content, str) or found.content[0].role is Role.UTTERANCES:
                return found
            timed_words = timed_words or found
        others = (file for file in self._all_files(entry) if file.kind not in _TRANSCRIPT_KINDS)
        return timed_words or next(self._texts_in(list(others), entry), None)

    def channels(self, path: Path | None, speech: Callable[[], Mapping[str, Track]]) -> dict[str, int]:
        """Find the channels of the speakers in a label file, if each has their own. Each file is measured once."""
        if path not in self._channels:
            self._channels[path] = match_channels(self.recording, speech())
        return self._channels[path]

    def why_none(self, entry: Utterance) -> str:
        """Explain why an entry has neither phones nor text."""
        for file in self._all_files(entry):
            content = self._content(file)
            if not isinstance(content, str):
                return f"{file} has no tier with phones or text in it"
            if not content.strip():
                return f"its transcript {file} is empty"
            return f"{file} has no times, so it cannot serve the several utterances of its recording"
        if entry.text is not None:
            return "its transcript is empty"
        return (
            f"has no labels and no transcript: write what was said in {self.recording.path.stem}.txt beside it, "
            "or give it a .TextGrid, .eaf, .lab, .phn or .srt file of that name"
        )

    def _candidate_texts(self, entry: Utterance) -> Iterator[TextSource]:
        def transcripts(files: Sequence[LabelFile]) -> Iterator[TextSource]:
            return self._texts_in([file for file in files if file.kind in _TRANSCRIPT_KINDS], entry)

        yield from transcripts(self._files(entry, given=True))
        if entry.text and not self.guesses:
            yield TextSource("the layout's own", entry.text)
        yield from transcripts(self._files(entry, given=False))

    def _texts_in(self, files: Sequence[LabelFile], entry: Utterance) -> Iterator[TextSource]:
        """Yield the text that each of the files has for an entry, if it has any."""
        for file in files:
            content = self._content(file)
            if isinstance(content, str):
                if content.strip() and (file.is_of_utterance(entry) or len(self.entries) == 1):
                    yield TextSource(file.kind, content, file.path)
                continue
            if file not in self._texts:
                offset_s = entry.start_s if file.is_of_utterance(entry) else 0.0
                tiers = [replace(tier, track=tier.track.shifted(offset_s)) for tier in content]
                with _naming(file):
                    self._texts[file] = self._with_firm_times(self.classifier.texts(tiers))
            if self._texts[file]:
                yield TextSource(file.kind, self._texts[file], file.path, file.as_textgrid_of(entry))

    def _with_firm_times(self, tiers: list[LabelTier]) -> list[LabelTier]:
        """Turn subtitles into utterances, unless a manifest lists parts of the recording and so has its own."""
        if not any(tier.is_loose for tier in tiers) or len(self.entries) > 1 or self.entries[0].end_s < math.inf:
            return tiers
        tracks = utterances_of_cues(self.recording, {tier.speaker: tier.speech for tier in tiers}, self.longest_s)
        return [replace(tier, track=tracks[tier.speaker]) for tier in tiers]

    def _mended_phones(self, file: LabelFile, start_s: float, end_s: float) -> PhoneSource | None:
        """Read a file's phone tiers, mend their times, and fill the gaps that mean silence."""
        tiers = self._tiers(file)
        tracks = {}
        with _naming(file):
            phone_tiers = self.classifier.phones(tiers)
            for tier in phone_tiers:
                track = mend(tier.track, end_s - start_s, self.findings.mended)
                file.check_coverage(track, end_s - start_s)
                if span := file.silent_span(track):
                    track = fill_gaps(track, span[0], min(span[1], end_s - start_s))
                if file.kind == "TextGrid":
                    track = with_noise(track, self.classifier.speech_without_phones(tiers, tier))
                tracks[tier.speaker] = track.shifted(start_s)
        if not tracks:
            return None
        others = self.classifier.other_speakers(tiers, phone_tiers)
        return PhoneSource(file, tracks, {tier.speaker: tier.speech.shifted(start_s) for tier in others})

    def _all_files(self, entry: Utterance) -> Iterator[LabelFile]:
        yield from self._files(entry, given=True)
        if entry.labels and not self.guesses:
            file = LabelFile(Path(entry.item.rpartition(", ")[0]), IN_MANIFEST, entry.name)
            self._contents[file] = [LabelTier("", IN_MANIFEST, entry.labels)]
            yield file
        yield from self._files(entry, given=False)

    def _files(self, entry: Utterance, *, given: bool) -> list[LabelFile]:
        if (key := (id(entry), given)) not in self._found:
            find = self.matcher.given if given else self.matcher.in_corpus
            self._found[key] = find(entry, guesses=self.guesses)
        return self._found[key]

    def _content(self, file: LabelFile) -> list[LabelTier] | str:
        if file not in self._contents:
            self._contents[file] = file.read(self.recording.sample_rate, self.recording.channel)
        return self._contents[file]

    def _tiers(self, file: LabelFile) -> list[LabelTier]:
        """A file's tiers. A faulty `.txt` file has none, and is reported only if its text is needed."""
        with suppress(FormatError) if file.kind == ".txt" else nullcontext():
            content = self._content(file)
            return [] if isinstance(content, str) else content
        return []


@contextmanager
def _naming(file: LabelFile) -> Iterator[None]:
    """Put the file's name before the message of a CorpusError."""
    try:
        yield
    except CorpusError as error:
        raise CorpusError(f"{file}: {error}") from error
