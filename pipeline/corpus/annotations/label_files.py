"""The kinds of label file, and matching them to recordings by stem and folder."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pipeline.base.errors import CorpusError, FormatError, SettingError
from pipeline.base.files import files_under, is_visible
from pipeline.base.messages import some
from pipeline.base.segments import Segment, Tier
from pipeline.base.text_files import read_text
from pipeline.corpus.annotations.intervals import Track
from pipeline.corpus.annotations.tiers import LabelTier, Role, speaker_in
from pipeline.corpus.paths import CorpusPath, absolute, meaningful_folders, name_within
from pipeline.corpus.records import (
    LabelSearch,
    Utterance,
)
from pipeline.formats import ctm, elan, htk, lab, ledger, textgrid, timed_text
from pipeline.formats.ledger import is_own_guess

KINDS = {
    ".mlf": "MLF",
    ".ctm": "CTM",
    ".textgrid": "TextGrid",
    ".eaf": "ELAN",
    ".phn": ".phn",
    ".lab": ".lab",
    ".txt": ".txt",
    ".vtt": "WebVTT",
    ".srt": "SRT",
    ".wrd": ".wrd",
}
"""By suffix. Where a recording has several, the earlier kind wins."""

COLLECTIONS: dict[str, Callable[[Path], Mapping[str, list[Segment]]]] = {"MLF": htk.read_mlf, "CTM": ctm.read}
"""The kinds that hold the labels of many recordings."""

SUBTITLES = ("WebVTT", "SRT")
_LANGUAGE = re.compile(r"\.[a-z]{2,3}(?:[-_][A-Za-z0-9]+)*$")

IN_MANIFEST = "the manifest's alignments"
"""The kind of phone times that a layout gives itself."""

_MARKED = {"CTM": ctm.is_model_labelled, "MLF": htk.is_model_labelled}


def plain_name(name: str) -> str:
    """Normalize a name for matching. File systems differ in how they store accents, and a CTM cannot hold spaces."""
    return unicodedata.normalize("NFC", name).replace(" ", "_")


def kind_of(path: Path) -> str | None:
    """The kind of labels that a file holds by its suffix, as in KINDS, or None."""
    name = path.name.lower()
    zipped = name.endswith(".gz")
    _, dot, suffix = name.removesuffix(".gz").rpartition(".")
    kind = KINDS.get(dot + suffix)
    return None if zipped and kind not in COLLECTIONS else kind


@dataclass(frozen=True, eq=False)
class LabelFile:
    """The labels of one recording or utterance: a whole file, or the entry `key` of a CTM or MLF `collection`.

    It is matched to recordings by its `name` and `folders`.
    """

    path: Path
    kind: str
    key: str = ""
    name: str = ""
    folders: tuple[str, ...] = ()
    collection: Mapping[str, list[Segment]] | None = None

    def __str__(self) -> str:
        return f"{self.path}, {self.key}" if self.key else str(self.path)

    def is_of_utterance(self, entry: Utterance) -> bool:
        """Whether the labels belong to this utterance alone, so that their times count from its start."""
        return self.name == _own_id(entry)

    def as_textgrid_of(self, entry: Utterance) -> Path | None:
        """Its path, if it is a TextGrid of the entry's whole recording."""
        return self.path if self.kind == "TextGrid" and not self.is_of_utterance(entry) else None

    def read(self, sample_rate: int, channel: int | None = None) -> list[LabelTier] | str:
        """The timed tiers, or the text of a plain transcript. `channel`, from 0, chooses among those of a CTM."""
        if self.collection is not None:
            entries = ctm.on_channel(self.collection, channel) if self.kind == "CTM" else self.collection
            return self._only_tier(entries[self.key], self.path if len(self.collection) > 1 else self.kind)
        if self.kind == "TextGrid":
            return self._textgrid_tiers()
        if self.kind == "ELAN":
            return self._elan_tiers()
        if self.kind in (".txt", *SUBTITLES):
            return self._timed_or_plain(read_text(self.path))
        if self.kind == ".lab":
            content = lab.read(self.path)
            return content if isinstance(content, str) else self._only_tier(content, self.kind)
        name = "phones" if self.kind == ".phn" else "words"
        return [LabelTier(name, self.kind, Track.of(str(self), lab.read_times(self.path, sample_rate)))]

    def silent_span(self, track: Track) -> tuple[float, float] | None:
        """The stretch in which a gap means silence. A CTM leaves pauses out; a TextGrid may end early."""
        if self.kind in ("CTM", "ELAN", IN_MANIFEST):
            return 0.0, math.inf
        return (track.start_s[0], track.end_s[-1]) if self.kind == "TextGrid" else None

    def blanks_are_unlabelled(self) -> bool:
        """Whether this began as phonepipe's TextGrid, which says `sil` for pauses and is blank between utterances."""
        return self.kind == "TextGrid" and ledger.status(self.path).state in ("unedited", "edited")

    def check_coverage(self, track: Track, duration_s: float) -> None:
        """Raise CorpusError for a `.phn` file that ends far too early, and so counts samples at another rate."""
        end_s = track.end_s[-1]
        if self.kind == ".phn" and end_s < 0.6 * duration_s and duration_s - end_s > 1:
            raise CorpusError(
                f"the labels end at {end_s:.6g} s, but the audio lasts {duration_s:.6g} s; "
                "they may count samples at another rate"
            )

    def _only_tier(self, segments: list[Segment], family: Hashable) -> list[LabelTier]:
        return [LabelTier("", family, Track.of(str(self), segments))]

    def _timed_or_plain(self, text: str) -> list[LabelTier] | str:
        """Read a text by what it holds, since subtitles and tables of turns are often named `.txt`."""
        if text.strip() and (self.kind in SUBTITLES or timed_text.are_subtitles(text)):
            return self._transcript_tiers(timed_text.parse_subtitles(self.path, text), is_loose=True)
        plain = lab.strip_sample_numbers(text)
        if (plain != text and "\n" not in plain.strip()) or (tiers := timed_text.parse_rows(self.path, text)) is None:
            return plain
        if tiers[0].speaker is None:  # Audacity's labels may also be words or phones.
            return self._only_tier(list(tiers[0].segments), self.kind)
        return self._transcript_tiers(tiers, is_loose=False)

    def _transcript_tiers(self, tiers: Sequence[Tier], *, is_loose: bool) -> list[LabelTier]:
        return [
            LabelTier(
                tier.name,
                None,
                Track.of(f"{self}, speaker {tier.name!r}" if tier.name else str(self), tier.segments),
                Role.UTTERANCES,
                tier.name,
                named=True,
                is_loose=is_loose,
            )
            for tier in tiers
        ]

    def _elan_tiers(self) -> list[LabelTier]:
        return [
            LabelTier(
                name,
                (self.kind, name),
                Track.of(f"{self}, tier {name!r}", segments),
                participant=participant or speaker_in((name, *ancestors)[-1]),
                depth=len(ancestors),
            )
            for name, participant, ancestors, segments in elan.read(self.path)
        ]

    def _textgrid_tiers(self) -> list[LabelTier]:
        tiers = textgrid.read(self.path).tiers
        uses = Counter(tier.name for tier in tiers)
        return [
            LabelTier(
                tier.name or f"tier {number}",
                (tier.name,) if uses[tier.name] == 1 else (self.path, number),
                Track.of(f"{self}, tier {tier.name!r}", htk.without_biphone_contexts(list(tier.segments))),
            )
            for number, tier in enumerate(tiers, 1)
        ]


_Key = tuple[str, ...]
_FOLDERS_COMPARED = 4
_RANK = {kind: rank for rank, kind in enumerate(KINDS.values())}


_Index = dict[_Key, list[LabelFile]]


class _LookupKeys:
    """The names under which utterances look for label files, and which of those names are ambiguous."""

    def __init__(self, entries: Sequence[Utterance]) -> None:
        self.owners: dict[_Key, str] = {}
        self._contested: set[_Key] = set()
        for entry in entries:
            for key, of_utterance in _entry_keys(entry):
                owner = entry.item if of_utterance else str(entry.audio)
                if self.owners.setdefault(key, owner) != owner:
                    self._contested.add(key)
        self._audio_folders = {folder for entry in entries for folder in _folders(entry.audio.as_posix())[-1:]}
        self._audio_parents = {entry.audio.parent for entry in entries}

    def find(self, index: _Index, entry: Utterance, wanted: Callable[[LabelFile], bool]) -> list[LabelFile]:
        """The `wanted` files that are the entry's, from the surest to the loosest match.

        Raises:
            CorpusError: Even the surest match could be another recording's.
        """
        if not index:
            return []
        own_folder = _folders(entry.audio.as_posix())[-1:]
        matches: list[LabelFile] = []
        for key, _ in _entry_keys(entry):
            found = [file for file in index.get(key, ()) if file not in matches]
            if len(key) == 1:  # By stem alone, but never from the folder of another speaker.
                found = [file for file in found if file.folders[-1:] == own_folder or not self._in_audio_folder(file)]
            if matches:  # Beside other recordings, a file is more likely that of one which is gone.
                found = [file for file in found if file.path.parent not in self._audio_parents]
            if not (found := [file for file in found if wanted(file)]):
                continue
            kinds_and_folders = {(file.kind, file.folders) for file in found}
            if key not in self._contested and len(kinds_and_folders) == len(dict(kinds_and_folders)):
                matches += found
            elif not matches:
                raise CorpusError(
                    f"cannot tell which labels are its own, as the name {key[-1]!r} is not unique "
                    f"({some(map(str, found), 2)}); give labels the folders of their audio"
                )
        return matches

    def _in_audio_folder(self, file: LabelFile) -> bool:
        return not self._audio_folders.isdisjoint(file.folders[-1:])


class LabelMatcher:
    """Finds the label files of listed utterances, among those of --labels and those that lie in the corpus.

    Args:
        corpus: Where the corpus lies.
        labels: The files and folders of --labels.
        entries: The utterances that its layout lists.
        rivals: Those of other corpora that the same --labels serve.
    """

    def __init__(
        self, corpus: CorpusPath, labels: Sequence[Path], entries: Sequence[Utterance], rivals: Sequence[Utterance]
    ) -> None:
        self._corpus = corpus
        self._own_keys = _LookupKeys(entries)
        self._all_keys = _LookupKeys([*entries, *rivals]) if rivals else self._own_keys
        stems = sorted({key[-1] for key in self._own_keys.owners if key[0] != "/" or "/" not in key[-1]})
        given = {path: _given_files(absolute(path)) for path in labels}
        self._given = {path: _index(*found, set(stems)) for path, found in given.items()}
        in_tree = corpus.files if corpus.path.is_dir() else []
        folders = sorted({entry.audio.parent for entry in entries} - {file.parent for file in in_tree})
        nearby = [*in_tree, *(file for folder in folders for file in folder.iterdir() if is_visible(file.name))]
        trees = [str(absolute(path)) for path in (corpus.path, *labels) if path.is_dir()]
        self.search = LabelSearch(trees, list(map(str, folders)), stems)
        self.given_files = [file for _, files in given.values() for file in files]
        self.candidates = label_files_among(sorted(nearby, key=str), self.search)
        """The label files in the corpus that have the stem of a recording or utterance."""
        single = [file for file in self.candidates if kind_of(file) not in COLLECTIONS]
        self._in_corpus = _index(corpus.root, single, set(stems))
        self.recordings_of: dict[Path, set[Path]] = defaultdict(set)
        """For each label file that was matched, the audio files that it was matched to."""
        self.with_guessed_entries: set[Path] = set()
        self.is_guess = cache(_is_guess)
        self.has_guessed_phones = cache(ledger.has_own_phones)
        self._check_given()
        self._note_orphans()

    def given(self, entry: Utterance, *, guesses: bool) -> list[LabelFile]:
        """Find an utterance's files in --labels, best first: the user's, or with `guesses` the model-labelled ones."""
        return self._ranked(self._all_keys, self._given.values(), entry, guesses)

    def in_corpus(self, entry: Utterance, *, guesses: bool) -> list[LabelFile]:
        """Find an utterance's files in the corpus, as `given` does in --labels."""
        return self._ranked(self._own_keys, [self._in_corpus], entry, guesses)

    def _ranked(self, keys: _LookupKeys, indexes: Iterable[_Index], entry: Utterance, guesses: bool) -> list[LabelFile]:
        def wanted(file: LabelFile) -> bool:
            is_guess = self.is_guess(file.path) or self._is_guessed_entry(file)
            return is_guess == guesses or (guesses and self.has_guessed_phones(file.path))

        matches = [match for index in indexes for match in keys.find(index, entry, wanted)]
        for match in matches:
            self.recordings_of[match.path].add(entry.audio)
        return sorted(matches, key=lambda match: _RANK[match.kind])

    def _is_guessed_entry(self, file: LabelFile) -> bool:
        """Whether these are a model's lines in a CTM or MLF that the ledger does not know, such as a joined one."""
        is_guess = file.kind in _MARKED and _MARKED[file.kind](file.collection or {}, file.key)
        if is_guess:
            self.with_guessed_entries.add(file.path)
        return is_guess

    def _check_given(self) -> None:
        """Note each path of --labels that matches no recording, and raise CorpusError if none matches."""
        claimed = self._all_keys.owners
        unmatched = [path for path, index in self._given.items() if index.keys().isdisjoint(claimed)]
        for path in unmatched:
            message = (
                f"--labels {path} matches no recording: its labels have names such as "
                f"{_examples(self._given[path])}, and the recordings such as {_examples(claimed)}."
                if self._given[path]
                else f"--labels {path} holds no labels."
            )
            if len(unmatched) == len(self._given):
                raise CorpusError(message)
            self._corpus.findings.notes.append(message)

    def _note_orphans(self) -> None:
        stems = set(self.search.stems)
        labels = (path for path in self._corpus.files if kind_of(path) not in (None, ".txt", *COLLECTIONS))
        if orphans := [path.name for path in labels if _stem(path, stems) not in stems]:
            self._corpus.findings.notes.append(f"No recording has the stem of {some(orphans, 5)}.")


class FileMatcher(LabelMatcher):
    """Finds the labels of listed utterances among `files` alone, whoever wrote them. Names count from `root`."""

    def __init__(self, root: Path, files: Iterable[Path], entries: Sequence[Utterance]) -> None:
        self._own_keys = self._all_keys = _LookupKeys(entries)
        self._given, self._in_corpus = {root: _index(root, list(filter(kind_of, files)), ())}, {}
        self.recordings_of = defaultdict(set)
        self.is_guess = self.has_guessed_phones = cache(lambda _: False)

    def _is_guessed_entry(self, file: LabelFile) -> bool:
        return False


def _is_guess(path: Path) -> bool:
    """Whether a label file is phonepipe's own output, which nobody has corrected."""
    try:
        return kind_of(path) != ".txt" and is_own_guess(path)
    except FormatError, OSError:  # Reported when the file is read.
        return False


def _examples(keys: Iterable[_Key]) -> str:
    return ", ".join(sorted({key[-1] for key in keys if key[0] != "/"})[:2])


def _given_files(path: Path) -> tuple[Path, list[Path]]:
    if not path.exists():
        raise SettingError(f"--labels {path}: no such file or folder")
    files = [file for file in (files_under(path) if path.is_dir() else [path]) if kind_of(file)]
    if not files:
        raise SettingError(f"--labels {path}: expected files that end in {some(KINDS)}")
    return (path if path.is_dir() else path.parent), files


def _index(root: Path, files: Sequence[Path], stems: Container[str]) -> _Index:
    """Index label files, and each entry of a CTM or MLF, under all keys by which they may be looked up."""
    index = defaultdict(list)
    subtitles = {path: (path.parent, _stem(path, stems)) for path in files if kind_of(path) in SUBTITLES}
    languages = Counter(place for place, _ in {(place, path.stem) for path, place in subtitles.items()})
    for path in files:
        kind = str(kind_of(path))
        if kind in COLLECTIONS:
            entries = COLLECTIONS[kind](path)
            # A file per recording may name it by its stem alone, and leave the rest to the file's own folders.
            places = {key: path.as_posix() if plain_name(key) == plain_name(path.stem) else key for key in entries}
            found = [LabelFile(path, kind, key, plain_name(key), _folders(places[key]), entries) for key in entries]
        else:
            name = name_within(root, path) if path.is_relative_to(root) else path.with_suffix("").as_posix()
            if path in subtitles and languages[subtitles[path]] == 1:  # Of several, any may be a translation.
                name = name.removesuffix(path.stem) + subtitles[path][1]
            found = [LabelFile(path, kind, "", plain_name(name), _folders(path.as_posix()))]
        for file in found:
            for key in _keys(file.name, file.folders):
                index[key].append(file)
    return index


def _own_id(entry: Utterance) -> str | None:
    """The utterance's id in its manifest, unless that is just the name of its recording."""
    return plain_name(entry.id) if entry.id and entry.id not in (entry.recording.id, entry.audio.stem) else None


def _entry_keys(entry: Utterance) -> Iterator[tuple[_Key, bool]]:
    """Yield an utterance's keys from the surest to the loosest, each with whether it names the utterance alone."""
    if own_id := _own_id(entry):
        yield ("/", own_id), True
    if entry.recording.id:
        yield ("/", plain_name(entry.recording.id)), False
    name = entry.recording.name if entry.recording.id is None else entry.audio.with_suffix("").as_posix()
    for key in _keys(name, _folders(entry.audio.as_posix())):
        yield key, False


def _keys(name: str, folders: _Key) -> list[_Key]:
    """List the keys of a name: the exact name, then its stem after fewer and fewer of its folders."""
    stem = plain_name(name).rpartition("/")[2]
    depths = range(min(len(folders), _FOLDERS_COMPARED), -1, -1)
    return [("/", plain_name(name)), *((*folders[len(folders) - depth :], stem) for depth in depths)]


def _folders(name: str) -> _Key:
    return tuple(filter(None, meaningful_folders(plain_name(name))))


def label_files_among(files: Iterable[Path], search: LabelSearch) -> list[Path]:
    """Keep the label files that have the stem of a recording or utterance."""
    stems = set(search.stems)
    return [file for file in files if kind_of(file) and _stem(file, stems) in stems]


def _stem(path: Path, stems: Container[str]) -> str:
    """A label file's stem. That of subtitles is without a language, as in `talk.en.srt`, unless `stems` has it so."""
    stem = plain_name(path.stem)
    return _LANGUAGE.sub("", stem) if stem not in stems and kind_of(path) in SUBTITLES else stem
