"""Filling in the text and the phone labels of listed utterances from their label files."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Bools
from pipeline.base.errors import AudioError, CorpusError, FormatError
from pipeline.base.messages import Findings, LeftOut, counted, some
from pipeline.base.phones import SILENCE
from pipeline.corpus.annotations.intervals import (
    OVERSHOOT_S,
    SLIP_S,
    Track,
    centred_in,
    cut_turns,
    fill_gaps,
    mend,
    shared_s,
    text_of,
    with_noise,
    with_pauses,
)
from pipeline.corpus.annotations.label_files import IN_MANIFEST, SUBTITLES, LabelFile, LabelMatcher
from pipeline.corpus.annotations.sound import match_channels, utterances_of_cues
from pipeline.corpus.annotations.tiers import LabelTier, Role, TierClassifier
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.records import USUAL_COVERAGE, LabelsEnd, Recording, Utterance
from pipeline.text.phone_sets import NOISE, Symbols, is_pause, without_markup

_OVERLAP = "overlaps another speaker"
_ENTRIES_PREVIEWED = 5
_TRANSCRIPT_KINDS = ("TextGrid", "ELAN", ".lab", ".txt", *SUBTITLES)
_LONGEST_FOR_TRAINING_S = 30.0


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
        return "has no labels and no transcript: give it a .TextGrid, .eaf, .lab, .phn, .srt or .txt file of its stem"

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


class Annotator:
    """Gives listed utterances their `labels` and `text`, and cuts them into turns where their tiers have such."""

    def __init__(self, options: CorpusOptions, symbols: Symbols, findings: Findings, for_alignment: bool) -> None:
        self._symbols = symbols
        self._findings = findings
        self._for_alignment = for_alignment
        self._wants_times = not (for_alignment or options.ignore_times)
        self._keeps_untranscribed = options.untranscribed
        self._prefers_phones = options.transcripts == "phones"
        self._sources: dict[str, Counter[str]] = {"Phone times": Counter(), "Transcripts": Counter()}
        self._by_channel: dict[str, dict[str, int]] = {}

    def annotate(self, labels: RecordingLabels) -> list[Utterance]:
        """Return the usable utterances of one recording, and record the others as left out."""
        utterances: list[Utterance] = []
        labels.longest_s = math.inf if self._for_alignment else _LONGEST_FOR_TRAINING_S
        guesses = replace(labels, guesses=True)
        for entry in labels.entries:
            try:
                utterances += self._annotate_entry(entry, labels, guesses)
            except (AudioError, CorpusError, FormatError) as error:
                self._findings.left_out.append(LeftOut(entry.item, str(error)))
        if self._for_alignment:
            return utterances
        by_channel = defaultdict(list)
        for utterance in utterances:
            by_channel[utterance.recording.channel].append(utterance)
        return [utterance for together in by_channel.values() for utterance in self._without_overlaps(together)]

    def describe_sources(self) -> list[str]:
        """Say which kinds of file gave the phone times and the transcripts, and who is on which channel."""
        notes = [
            f"{what}: {', '.join(f'{kind} ({count:,})' for kind, count in kinds.most_common())}."
            for what, kinds in self._sources.items()
            if kinds
        ]
        for name, channels in islice(self._by_channel.items(), 1):
            example = some(f"{speaker or 'the speaker'} on {channel + 1}" for speaker, channel in channels.items())
            count = counted(len(self._by_channel), "recording")
            notes.append(f"Each speaker is heard on their own channel in {count} ({name}: {example}).")
        return notes

    def _annotate_entry(self, entry: Utterance, labels: RecordingLabels, guesses: RecordingLabels) -> list[Utterance]:
        whole = replace(entry.on(labels.recording, self._findings), text=None, labels=None)
        utterances = self._annotate_from(labels, entry, whole)
        if utterances is None and (utterances := self._annotate_from(guesses, entry, whole)) is None:
            if self._keeps_untranscribed:
                return [whole]
            raise CorpusError(labels.why_none(entry))
        return utterances

    def _annotate_from(self, labels: RecordingLabels, entry: Utterance, whole: Utterance) -> list[Utterance] | None:
        """Annotate `whole`, which is `entry` on its opened recording. Return None if `labels` hold nothing for it."""
        span = whole.start_s, whole.end_s
        phones = labels.phones(entry, *span) if self._wants_times or self._prefers_phones else None
        text = None
        if phones and self._wants_times:
            with suppress(
                AudioError, CorpusError, FormatError
            ):  # Times are enough, so doubtful text is only passed over.
                text = labels.text(entry)
            utterances = [self._with_text(utterance, text) for utterance in self._phone_turns(whole, phones, labels)]
            if phones.file.blanks_are_unlabelled():
                utterances = list(map(_with_blanks_as_noise, utterances))
            self._sources["Phone times"][phones.file.kind] += 1
        elif not phones and (text := labels.text(entry)):
            utterances = list(self._text_turns(whole, text, labels))
        elif phones := phones or labels.phones(entry, *span):
            whole = replace(whole, textgrid=None if labels.guesses else phones.file.as_textgrid_of(entry))
            utterances = [self._as_phone_string(utterance) for utterance in self._phone_turns(whole, phones, labels)]
            text = TextSource(f"the phones of {phones.file.kind}", "")
        else:
            return None
        files = [phones.file.path] if phones else []
        if text and any(utterance.text is not None for utterance in utterances):
            self._sources["Transcripts"][text.kind] += 1
            files += [text.path] if text.path else []
        model_labelled = bool(labels.guesses and phones)
        if not (files or model_labelled):
            return utterances
        return [replace(utterance, label_files=tuple(files), model_labelled=model_labelled) for utterance in utterances]

    def _phone_turns(self, whole: Utterance, found: PhoneSource, labels: RecordingLabels) -> Iterator[Utterance]:
        """Yield the whole utterance with its phones, or each turn where several people speak."""
        tracks = {name: track.within(whole.start_s, whole.end_s) for name, track in found.tracks.items()}
        if not any(map(len, tracks.values())):
            raise CorpusError(f"no labels lie between {whole.start_s:.6g} and {whole.end_s:.6g} s")
        if len(tracks) == 1 and not found.others:
            [(speaker, track)] = tracks.items()
            labels_end = _labels_end(whole, track, self._spoken(track), is_declared=found.file.kind == "TextGrid")
            yield replace(whole, labels=track, speaker=whole.speaker or speaker or None, labels_end=labels_end)
            return

        def speech_in(phones: Mapping[str, Track]) -> dict[str, Track]:
            return {name: track[self._spoken(track)] for name, track in phones.items()} | found.others

        speech, channels = speech_in(tracks), labels.channels(found.file.path, lambda: speech_in(found.tracks))
        for number, (speaker, track) in enumerate(_own_tiers(whole, tracks).items()):
            base = self._of_speaker(whole, speaker, number, channels)
            for turn in self._turns(track, self._spoken(track), speaker, speech, channels):
                yield replace(self._part(base, turn, speaker), labels=turn)

    def _text_turns(self, whole: Utterance, found: TextSource, labels: RecordingLabels) -> Iterator[Utterance]:
        """Yield the whole utterance with its text, or each interval or turn of its tiers."""
        if isinstance(found.content, str):
            yield replace(whole, text=found.content)
            return
        tiers = {each.speaker or (each.name if found.content[1:] else ""): each for each in found.content}
        speech = {name: _speech_within(whole, each) for name, each in tiers.items()}
        if not any(map(len, speech.values())):
            raise CorpusError(f"no text lies between {whole.start_s:.6g} and {whole.end_s:.6g} s")
        # Between a lone speaker's words there is nothing that would stand for another speaker.
        has_turns = len(tiers) > 1 or found.content[0].role is Role.UTTERANCES
        channels = (
            labels.channels(found.path, lambda: {name: t.speech for name, t in tiers.items()}) if has_turns else {}
        )
        for number, (speaker, track) in enumerate(_own_tiers(whole, speech).items()):
            tier = speaker if len(tiers) > 1 else None
            base = self._of_speaker(whole, speaker, number, channels)
            base = replace(base, speaker=whole.speaker or speaker or None, textgrid=found.textgrid)
            if tiers[speaker].role is Role.UTTERANCES:
                turns = [track[row : row + 1] for row in range(len(track))]
            elif tier is None:
                yield replace(base, text=text_of(track))
                continue
            else:
                track = with_pauses(track)
                turns = self._turns(track, ~track.where(is_pause), speaker, speech, channels)
            for turn in turns:
                try:
                    yield replace(self._part(base, turn, tier), text=text_of(turn))
                except CorpusError as error:
                    self._findings.left_out.append(LeftOut(_at(turn), str(error)))

    def _of_speaker(self, whole: Utterance, speaker: str, number: int, channels: dict[str, int]) -> Utterance:
        """Put an utterance on the tier of one speaker, and on their channel if they have one."""
        if channels:
            self._by_channel[whole.recording.name] = channels
        recording = replace(whole.recording, channel=channels.get(speaker, whole.recording.channel))
        return replace(whole, recording=recording, tier_number=number)

    def _turns(
        self, track: Track, spoken: Bools, speaker: str, speech: Mapping[str, Track], channels: Mapping[str, int]
    ) -> list[Track]:
        others = {name: other for name, other in speech.items() if name != speaker}
        rivals = [other for name, other in others.items() if channels.get(name) == channels.get(speaker)]
        turns, overlapped = cut_turns(track, spoken, list(others.values()), [] if self._for_alignment else rivals)
        self._findings.left_out += [LeftOut(_at(turn), _OVERLAP) for turn in overlapped]
        return turns

    def _part(self, whole: Utterance, turn: Track, tier: str | None) -> Utterance:
        start_s, end_s = whole.recording.fit_span(float(turn.start_s[0]), float(turn.end_s[-1]), self._findings)
        name = f"{whole.name}{'' if tier is None else f'@{tier}'}@{start_s:.3f}"
        speaker = tier or whole.speaker
        return replace(whole, name=name, origin=_at(turn), start_s=start_s, end_s=end_s, speaker=speaker, tier=tier)

    def _with_text(self, utterance: Utterance, found: TextSource | None) -> Utterance:
        """Add the text that covers exactly this utterance, if there is such."""
        if found is None:
            return utterance
        if isinstance(found.content, str):
            return utterance if utterance.tier else replace(utterance, text=found.content)
        tiers = [tier for tier in found.content if tier.speaker == (utterance.tier or "")]
        if not (tiers or utterance.tier):
            tiers = found.content
        if len(tiers) != 1:
            return utterance
        speech = tiers[0].speech
        touching = speech[(speech.end_s > utterance.start_s + SLIP_S) & (speech.start_s < utterance.end_s - SLIP_S)]
        inside = (touching.start_s > utterance.start_s - OVERSHOOT_S) & (touching.end_s < utterance.end_s + OVERSHOOT_S)
        return replace(utterance, text=text_of(touching)) if len(touching) and inside.all() else utterance

    def _as_phone_string(self, utterance: Utterance) -> Utterance:
        """Replace an utterance's phone times by a transcript of the same phones."""
        labels = () if utterance.labels is None else utterance.labels.labels
        symbols = [without_markup(label.strip()) for label in labels]
        first_state = min((state for _, state in symbols if state is not None), default=None)
        names = ("_".join(name.split()) for name, state in symbols if state in (None, first_state))
        return replace(utterance, labels=None, labels_end=None, text=" ".join(names), text_is_phones=True)

    def _spoken(self, phones: Track) -> Bools:
        return phones.where(lambda label: self._symbols[label].name != SILENCE)

    def _without_overlaps(self, utterances: list[Utterance]) -> list[Utterance]:
        """Leave out transcribed utterances during which someone else speaks. Timed turns are cut already."""
        speakers = np.array([utterance.speaker or "" for utterance in utterances], dtype=object)
        if len(set(speakers)) < 2:
            return utterances
        spans = Track("", np.array([u.start_s for u in utterances]), np.array([u.end_s for u in utterances]), speakers)
        overlap_s = np.zeros(len(utterances))
        for speaker in set(speakers):
            own = speakers == speaker
            overlap_s[own] = shared_s(spans[own], [spans[~own]])
        kept = []
        for utterance, seconds in zip(utterances, overlap_s, strict=True):
            if seconds > OVERSHOOT_S and not (utterance.tier and utterance.labels):
                self._findings.left_out.append(LeftOut(utterance.item, f"{_OVERLAP} for {seconds:.2f} s"))
            else:
                kept.append(utterance)
        return kept


def _with_blanks_as_noise(utterance: Utterance) -> Utterance:
    if (track := utterance.labels) is None:
        return utterance
    return replace(utterance, labels=replace(track, labels=np.where(track.labels == "", NOISE, track.labels)))


def _labels_end(whole: Utterance, track: Track, spoken: Bools, *, is_declared: bool) -> LabelsEnd | None:
    """Find where the labels stop, if that is early. An empty last label counts only in a TextGrid, if it is short."""
    end_s = float(track.end_s[track.labels != ""].max(initial=whole.start_s))
    last_phone_end_s = float(track.end_s[spoken].max(initial=whole.start_s))
    if is_declared and (tier_end_s := float(track.end_s.max())) < whole.end_s - OVERSHOOT_S:
        return LabelsEnd(track.origin, tier_end_s, last_phone_end_s, is_declared=True)
    slack_s = (1 - USUAL_COVERAGE) * (whole.end_s - whole.start_s) if is_declared else OVERSHOOT_S
    if end_s >= whole.end_s - slack_s:
        return None
    return LabelsEnd(track.origin, end_s, last_phone_end_s, is_declared=False, is_padded=is_declared)


def _own_tiers(whole: Utterance, tracks: Mapping[str, Track]) -> Mapping[str, Track]:
    """Keep only the utterance's speaker's tier if it is a part of the recording and has one; else keep all."""
    is_part = whole.end_s - whole.start_s < whole.recording.duration_s
    own = {speaker: track for speaker, track in tracks.items() if speaker == whole.speaker}
    return own if is_part and own else tracks


def _speech_within(whole: Utterance, tier: LabelTier) -> Track:
    """A tier's text within an utterance. Text past the end of the audio is kept, so that it gets reported."""
    end_s = whole.end_s if whole.end_s < whole.recording.duration_s else np.inf
    return centred_in(tier.speech, whole.start_s, end_s)


def _at(turn: Track) -> str:
    return f"{turn.origin}, {turn.start_s[0]:.6g} to {turn.end_s[-1]:.6g} s"
