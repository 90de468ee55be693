"""Reading a corpus of isolated words."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.audio import channel_index
from pipeline.base.errors import CorpusError
from pipeline.base.messages import SILENT, Findings, Progress, counted, some
from pipeline.base.text_files import files_read
from pipeline.corpus.accounting import account_for_files, manifests_among, note_encodings
from pipeline.corpus.annotations.label_files import kind_of
from pipeline.corpus.layouts.listing import Listing, Place
from pipeline.corpus.paths import absolute
from pipeline.corpus.recordings import fit_span, open_recordings
from pipeline.corpus.records import Draft, Recording, Split, Transcript
from pipeline.corpus.speakers import describe_speakers, describe_splits, find_speakers, one_spelling_each
from pipeline.corpus.summary import describe_items
from pipeline.words.layouts import Layout, list_words

MAX_WORDS = 10_000
_REASONS_SHOWN = 5


@dataclass(frozen=True)
class WordOptions:
    """Each field is a command-line option of the same name. `channel` counts from 1."""

    layout: Layout = "auto"
    speakers: str | None = None
    channel: int | None = None
    strict: bool = False


@dataclass(frozen=True)
class Clip:
    item: str
    recording: Recording
    start_s: float
    end_s: float
    word: str
    speaker: str | None
    split: Split | None


@dataclass(frozen=True)
class WordCorpus:
    """The clips are in the order of their names, with numbers by their value, so takes are in order."""

    path: Path
    clips: list[Clip]
    findings: Findings
    strict: bool = False

    def require_usable(self, clip_count: int) -> None:
        left_out = self.findings.left_out
        if not clip_count or (self.strict and left_out):
            heading = f"{self.path}: {'stopped' if clip_count else 'nothing usable is left'}"
            shown = describe_items(left_out if self.strict else left_out[:_REASONS_SHOWN])
            raise CorpusError("\n".join([f"{heading}; {counted(len(left_out), 'item')} cannot be used.", *shown]))


def read_word_corpus(path: Path, options: WordOptions, progress: Progress = SILENT) -> WordCorpus:
    place = Place(absolute(path))
    findings = place.findings
    with files_read() as from_layout:
        listing = list_words(place, options.layout)
    drafts = sorted(_drafts(place, listing, options, progress), key=lambda draft: _natural_order(draft.name))
    speakers = [draft.speaker for draft in drafts]
    with files_read() as from_options:
        if options.speakers and drafts:
            speakers = find_speakers(drafts, options.speakers, findings)
    note_encodings(from_layout | from_options, findings)
    used = {*manifests_among(from_layout, listing.entries), *map(absolute, from_options)}
    labels = dict.fromkeys(filter(kind_of, place.files), "words come from a manifest, or from file or folder names")
    account_for_files(place, listing.entries, used | {draft.recording.path for draft in drafts}, labels)
    words = one_spelling_each((_tidy(draft.transcript and draft.transcript.text) for draft in drafts), findings)
    clips = [
        Clip(draft.item, draft.recording, draft.start_s, draft.end_s, str(word), speaker, draft.split)
        for draft, word, speaker in zip(drafts, words, one_spelling_each(map(_tidy, speakers), findings), strict=True)
    ]
    if len({clip.split for clip in clips}) == 1:  # One part alone is no split.
        clips = [replace(clip, split=None) for clip in clips]
    corpus = WordCorpus(path, clips, findings, options.strict)
    corpus.require_usable(len(clips))

    vocabulary = list(dict.fromkeys(clip.word for clip in clips))
    if len(vocabulary) > MAX_WORDS:
        raise CorpusError(f"{path} has {len(vocabulary):,} words ({some(vocabulary, 4)}); the limit is {MAX_WORDS:,}.")
    source = f"--speakers {options.speakers}" if options.speakers else listing.speakers_from
    findings.notes += [f"Layout: {listing.layout}.", f"Words: {len(vocabulary):,} ({some(vocabulary, 12)})."]
    findings.notes += describe_splits(clips) + describe_speakers(clips, source)
    return corpus


def _drafts(place: Place, listing: Listing, options: WordOptions, progress: Progress) -> Iterator[Draft]:
    channel = channel_index(options.channel)
    for recording, _, entries in open_recordings(listing.entries, channel, place.findings, progress):
        for entry in entries:
            try:
                if not entry.text:
                    raise CorpusError("it has no word; a manifest needs a column headed `word` or `label`")
                span = fit_span(entry.start_s, entry.end_s, recording, place.findings)
            except CorpusError as error:
                place.leave_out(entry.item, error)
                continue
            spoken = Transcript(entry.text)
            yield Draft(entry.name, entry.item, recording, *span, entry.speaker, entry.split, transcript=spoken)


def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _tidy(name: str | None) -> str | None:
    return name and unicodedata.normalize("NFC", name.strip())
