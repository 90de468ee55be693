"""Reading a corpus of isolated words."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.audio import channel_index
from pipeline.base.errors import CorpusError
from pipeline.base.messages import SILENT, Findings, Progress, some
from pipeline.base.text_files import files_read
from pipeline.corpus.annotations.label_files import kind_of
from pipeline.corpus.paths import (
    CorpusPath,
    absolute,
)
from pipeline.corpus.reading import open_recordings
from pipeline.corpus.records import (
    Listing,
    Recording,
    Split,
    Utterance,
)
from pipeline.corpus.speakers import describe_speakers, name_speakers, one_spelling_each, without_lone_split
from pipeline.corpus.summary import account_for_files, manifests_among, note_encodings, require_complete, require_usable
from pipeline.words.layouts import Layout, list_words

MAX_WORDS = 10_000


@dataclass(frozen=True)
class WordOptions:
    """How to read a word corpus. Each field is a command-line option of the same name.

    Attributes:
        layout: Whether the names of files or of folders give the words; `auto` also takes a manifest.
        speakers: A folder depth, a file-name pattern or a table file, as in CorpusOptions.
        channel: The audio channel, counted from 1.
        strict: Raise CorpusError if anything is left out.
    """

    layout: Layout = "auto"
    speakers: str | None = None
    channel: int | None = None
    strict: bool = False


@dataclass(frozen=True)
class Clip:
    """One take of a word: a stretch of a recording, in seconds. `item` names it in messages."""

    item: str
    recording: Recording
    start_s: float
    end_s: float
    word: str
    speaker: str | None
    split: Split | None


@dataclass(frozen=True)
class WordCorpus:
    """A corpus of isolated words. Its clips are sorted by name, with numbers by their value, so takes are in order."""

    path: Path
    clips: list[Clip]
    findings: Findings
    strict: bool = False

    def require_usable(self, clip_count: int) -> None:
        """Raise CorpusError if no clip is left, or under --strict if any was left out."""
        require_usable(self.path, clip_count, self.findings)
        require_complete(self.findings, self.strict)


def read_word_corpus(path: Path, options: WordOptions, progress: Progress = SILENT) -> WordCorpus:
    """Read and check a folder or manifest of isolated words.

    >>> corpus = read_word_corpus(Path("digits"), WordOptions())
    >>> all(clip.word and clip.speaker for clip in corpus.clips), corpus.findings.left_out
    (True, [])
    """
    corpus = CorpusPath(absolute(path))
    findings = corpus.findings
    with files_read() as from_layout:
        listing = list_words(corpus, options.layout)
    utterances = sorted(_opened(corpus, listing, options, progress), key=lambda each: _natural_order(each.name))
    require_usable(path, len(utterances), findings)
    words = one_spelling_each((_tidy(each.text or "") for each in utterances), findings)
    with files_read() as from_options:
        utterances = name_speakers(utterances, options.speakers or None, findings, _tidy)
    utterances = without_lone_split(utterances, utterances)

    note_encodings(from_layout | from_options, findings)
    used = {*manifests_among(from_layout, listing.utterances), *map(absolute, from_options)}
    labels = dict.fromkeys(filter(kind_of, corpus.files), "words come from a manifest, or from file or folder names")
    account_for_files(corpus, listing.utterances, used | {each.audio for each in utterances}, labels)
    require_complete(findings, options.strict)
    clips = [
        Clip(each.item, each.recording, each.start_s, each.end_s, str(word), each.speaker, each.split)
        for each, word in zip(utterances, words, strict=True)
    ]
    vocabulary = list(dict.fromkeys(clip.word for clip in clips))
    if len(vocabulary) > MAX_WORDS:
        raise CorpusError(f"{path} has {len(vocabulary):,} words ({some(vocabulary, 4)}); the limit is {MAX_WORDS:,}.")
    source = f"--speakers {options.speakers}" if options.speakers else listing.speakers_from
    findings.notes += [f"Layout: {listing.layout}.", f"Words: {len(vocabulary):,} ({some(vocabulary, 12)})."]
    findings.notes += describe_speakers(utterances, source)
    return WordCorpus(path, clips, findings, options.strict)


def _opened(corpus: CorpusPath, listing: Listing, options: WordOptions, progress: Progress) -> Iterator[Utterance]:
    """Yield the listed utterances that have a word and lie within a readable recording."""
    channel = channel_index(options.channel)
    for recording, entries in open_recordings(listing.utterances, channel, corpus.findings, progress):
        for entry in entries:
            try:
                if not entry.text:
                    raise CorpusError("it has no word; a manifest needs a column headed `word` or `label`")
                yield entry.on(recording, corpus.findings)
            except CorpusError as error:
                corpus.leave_out(entry.item, error)


def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())
