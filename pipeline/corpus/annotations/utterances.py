"""From entries and their labels to drafts of utterances."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pipeline.base.arrays import Bools
from pipeline.base.errors import CorpusError, FormatError
from pipeline.base.messages import Findings, LeftOut
from pipeline.base.phones import SILENCE
from pipeline.corpus.annotations.intervals import (
    OVERSHOOT_S,
    SLIP_S,
    Track,
    centred_in,
    cut_turns,
    one_by_one,
    shared_s,
    text_of,
    with_pauses,
)
from pipeline.corpus.annotations.ranking import FoundPhones, FoundText, RecordingLabels
from pipeline.corpus.annotations.tiers import Role, SpeakerTier
from pipeline.corpus.layouts.listing import Entry
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.recordings import fit_span
from pipeline.corpus.records import Draft, LabelsEnd, Transcript
from pipeline.text.phone_sets import NOISE, Symbols, is_pause, without_markup

_OVERLAP = "overlaps another speaker"


class Drafter:
    def __init__(self, options: CorpusOptions, symbols: Symbols, findings: Findings, for_alignment: bool) -> None:
        self._symbols = symbols
        self._findings = findings
        self._for_alignment = for_alignment
        self._wants_times = not (for_alignment or options.ignore_times)
        self._prefers_phones = options.transcripts == "phones"
        self._sources: dict[str, Counter[str]] = {"Phone times": Counter(), "Transcripts": Counter()}

    def draft(self, labels: RecordingLabels) -> list[Draft]:
        """The usable utterances of one recording."""
        drafts: list[Draft] = []
        guesses = replace(labels, guesses=True)
        for entry in labels.recorded.entries:
            try:
                drafts += self._draft_entry(entry, labels, guesses)
            except (CorpusError, FormatError) as error:
                self._findings.left_out.append(LeftOut(entry.item, str(error)))
        return drafts if self._for_alignment else self._without_overlaps(drafts)

    def describe_sources(self) -> list[str]:
        return [
            f"{what}: {', '.join(f'{kind} ({count:,})' for kind, count in kinds.most_common())}."
            for what, kinds in self._sources.items()
            if kinds
        ]

    def _draft_entry(self, entry: Entry, labels: RecordingLabels, guesses: RecordingLabels) -> list[Draft]:
        recording = labels.recorded.recording
        span = fit_span(entry.start_s, entry.end_s, recording, self._findings)
        whole = Draft(entry.name, entry.item, recording, *span, entry.speaker, entry.split)
        drafts = self._draft_from(labels, entry, whole)
        if drafts is None and (drafts := self._draft_from(guesses, entry, whole)) is None:
            raise CorpusError(labels.why_none(entry))
        return drafts

    def _draft_from(self, labels: RecordingLabels, entry: Entry, whole: Draft) -> list[Draft] | None:
        """None if `labels` hold nothing for the entry."""
        span = whole.start_s, whole.end_s
        phones = labels.phones(entry, *span) if self._wants_times or self._prefers_phones else None
        text = None
        if phones and self._wants_times:
            with suppress(CorpusError, FormatError):  # Times are enough, so doubtful text is only passed over.
                text = labels.text(entry)
            drafts = [self._with_text(draft, text) for draft in self._phone_turns(whole, phones)]
            if phones.file.has_unheard_blanks():
                drafts = list(map(_with_blanks_as_noise, drafts))
            self._sources["Phone times"][phones.file.kind] += 1
        elif not phones and (text := labels.text(entry)):
            drafts = list(self._text_turns(whole, text))
        elif phones := phones or labels.phones(entry, *span):
            drafts = [self._as_phone_string(draft) for draft in self._phone_turns(whole, phones)]
            text = FoundText(f"the phones of {phones.file.kind}", "")
        else:
            return None
        files = [phones.file.path] if phones else []
        if text and any(draft.transcript for draft in drafts):
            self._sources["Transcripts"][text.kind] += 1
            files += [text.path] if text.path else []
        model_labelled = bool(labels.guesses and phones)
        if not (files or model_labelled):
            return drafts
        return [replace(draft, label_files=tuple(files), model_labelled=model_labelled) for draft in drafts]

    def _phone_turns(self, whole: Draft, found: FoundPhones) -> Iterator[Draft]:
        tracks = {name: track.within(whole.start_s, whole.end_s) for name, track in found.tracks.items()}
        if not any(map(len, tracks.values())):
            raise CorpusError(f"no labels lie between {whole.start_s:.6g} and {whole.end_s:.6g} s")
        if len(tracks) == 1 and not found.bystanders:
            [(speaker, track)] = tracks.items()
            labels_end = _labels_end(whole, track, self._spoken(track), is_declared=found.file.kind == "TextGrid")
            yield replace(whole, phones=track, speaker=whole.speaker or speaker or None, labels_end=labels_end)
            return
        speech = {name: track[self._spoken(track)] for name, track in tracks.items()} | found.bystanders
        for speaker, track in _own_tiers(whole, tracks).items():
            for turn in self._turns(track, self._spoken(track), speaker, speech):
                yield replace(self._part(whole, turn, speaker), phones=turn)

    def _text_turns(self, whole: Draft, found: FoundText) -> Iterator[Draft]:
        if isinstance(found.content, str):
            yield replace(whole, transcript=Transcript(found.content))
            return
        voices = {voice.speaker: voice for voice in found.content}
        speech = {name: _speech_within(whole, voice) for name, voice in voices.items()}
        if not any(map(len, speech.values())):
            raise CorpusError(f"no text lies between {whole.start_s:.6g} and {whole.end_s:.6g} s")
        textgrid = found.path if found.kind == "TextGrid" else None
        for speaker, track in _own_tiers(whole, speech).items():
            tier = speaker if len(voices) > 1 else None
            base = replace(whole, speaker=whole.speaker or speaker or None, textgrid=textgrid)
            if voices[speaker].role is Role.UTTERANCES:
                turns = list(one_by_one(track))
            elif tier is None:
                yield replace(base, transcript=Transcript(text_of(track)))
                continue
            else:
                track = with_pauses(track)
                turns = self._turns(track, ~track.where(is_pause), speaker, speech)
            for turn in turns:
                try:
                    yield replace(self._part(base, turn, tier), transcript=Transcript(text_of(turn)))
                except CorpusError as error:
                    self._findings.left_out.append(LeftOut(_at(turn), str(error)))

    def _turns(self, track: Track, spoken: Bools, speaker: str, speech: Mapping[str, Track]) -> list[Track]:
        others = [other for name, other in speech.items() if name != speaker]
        turns = cut_turns(track, spoken, others, keep_overlaps=self._for_alignment)
        self._findings.left_out += [LeftOut(_at(turn), _OVERLAP) for turn in turns.overlapped]
        return turns.alone

    def _part(self, whole: Draft, turn: Track, tier: str | None) -> Draft:
        start_s, end_s = fit_span(float(turn.start_s[0]), float(turn.end_s[-1]), whole.recording, self._findings)
        name = f"{whole.name}{'' if tier is None else f'@{tier}'}@{start_s:.3f}"
        speaker = tier or whole.speaker
        return replace(whole, name=name, item=_at(turn), start_s=start_s, end_s=end_s, speaker=speaker, tier=tier)

    def _with_text(self, draft: Draft, found: FoundText | None) -> Draft:
        """Add the text that covers exactly this draft, if there is such."""
        if found is None:
            return draft
        if isinstance(found.content, str):
            return draft if draft.tier else replace(draft, transcript=Transcript(found.content))
        voices = [voice for voice in found.content if draft.tier in (None, voice.speaker)]
        if len(voices) != 1:
            return draft
        speech = voices[0].tier.speech
        touching = speech[(speech.end_s > draft.start_s + SLIP_S) & (speech.start_s < draft.end_s - SLIP_S)]
        inside = (touching.start_s > draft.start_s - OVERSHOOT_S) & (touching.end_s < draft.end_s + OVERSHOOT_S)
        return replace(draft, transcript=Transcript(text_of(touching))) if len(touching) and inside.all() else draft

    def _as_phone_string(self, draft: Draft) -> Draft:
        labels = () if draft.phones is None else draft.phones.labels
        symbols = [without_markup(label.strip()) for label in labels]
        first_state = min((state for _, state in symbols if state is not None), default=None)
        names = ("_".join(name.split()) for name, state in symbols if state in (None, first_state))
        return replace(draft, phones=None, labels_end=None, transcript=Transcript(" ".join(names), of_phones=True))

    def _spoken(self, phones: Track) -> Bools:
        return phones.where(lambda label: self._symbols[label].name != SILENCE)

    def _without_overlaps(self, drafts: list[Draft]) -> list[Draft]:
        """Leave out transcribed utterances during which someone else speaks. Timed turns are cut already."""
        speakers = np.array([draft.speaker or "" for draft in drafts], dtype=object)
        if len(set(speakers)) < 2:
            return drafts
        spans = Track("", np.array([d.start_s for d in drafts]), np.array([d.end_s for d in drafts]), speakers)
        overlap_s = np.zeros(len(drafts))
        for speaker in set(speakers):
            own = speakers == speaker
            overlap_s[own] = shared_s(spans[own], [spans[~own]])
        kept = []
        for draft, seconds in zip(drafts, overlap_s, strict=True):
            if seconds > OVERSHOOT_S and not (draft.tier and draft.phones):
                self._findings.left_out.append(LeftOut(draft.item, f"{_OVERLAP} for {seconds:.2f} s"))
            else:
                kept.append(draft)
        return kept


def _with_blanks_as_noise(draft: Draft) -> Draft:
    if (track := draft.phones) is None:
        return draft
    return replace(draft, phones=replace(track, labels=np.where(track.labels == "", NOISE, track.labels)))


def _labels_end(whole: Draft, track: Track, spoken: Bools, *, is_declared: bool) -> LabelsEnd | None:
    """Where the file's own labels stop, if that is early. Outside a TextGrid, empty labels only fill its gaps."""
    ends_s = track.end_s if is_declared else track.end_s[track.labels != ""]
    end_s = float(ends_s.max(initial=whole.start_s))
    if end_s >= whole.end_s - OVERSHOOT_S:
        return None
    return LabelsEnd(track.origin, end_s, float(track.end_s[spoken].max(initial=whole.start_s)), is_declared)


def _own_tiers(whole: Draft, tracks: Mapping[str, Track]) -> Mapping[str, Track]:
    """All speakers' tiers, unless the entry is one speaker's part of the recording."""
    is_part = whole.end_s - whole.start_s < whole.recording.duration_s
    own = {speaker: track for speaker, track in tracks.items() if speaker == whole.speaker}
    return own if is_part and own else tracks


def _speech_within(whole: Draft, voice: SpeakerTier) -> Track:
    """Text past the end of the audio is kept, so that it is reported rather than lost."""
    end_s = whole.end_s if whole.end_s < whole.recording.duration_s else np.inf
    return centred_in(voice.tier.speech, whole.start_s, end_s)


def _at(turn: Track) -> str:
    return f"{turn.origin}, {turn.start_s[0]:.6g} to {turn.end_s[-1]:.6g} s"
