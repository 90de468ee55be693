"""Filling in the text and the phone labels of listed utterances from their label files."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice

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
    shared_s,
    text_of,
    with_pauses,
)
from pipeline.corpus.annotations.sources import PhoneSource, RecordingLabels, TextSource
from pipeline.corpus.annotations.tiers import LabelTier, Role
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.records import USUAL_COVERAGE, LabelsEnd, Utterance
from pipeline.text.phone_sets import NOISE, Symbols, is_pause, without_markup

_OVERLAP = "overlaps another speaker"
_LONGEST_FOR_TRAINING_S = 30.0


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
