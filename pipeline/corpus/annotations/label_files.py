"""The kinds of label file, and matching them to recordings by stem and folder."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import CorpusError, FormatError, SettingError
from pipeline.base.files import files_under, is_visible
from pipeline.base.messages import some
from pipeline.base.segments import Segment
from pipeline.base.text_files import read_text
from pipeline.corpus.annotations.intervals import Track
from pipeline.corpus.annotations.tiers import LabelTier
from pipeline.corpus.layouts.listing import Entry, Place
from pipeline.corpus.paths import absolute, name_within, telling_folders
from pipeline.corpus.records import LabelSearch
from pipeline.formats import ctm, htk, lab, ledger, textgrid
from pipeline.formats.ledger import is_own_guess

KINDS = {
    ".mlf": "MLF",
    ".ctm": "CTM",
    ".textgrid": "TextGrid",
    ".phn": ".phn",
    ".lab": ".lab",
    ".txt": ".txt",
    ".wrd": ".wrd",
}
"""By suffix. Where a recording has several, the earlier kind wins."""

COLLECTIONS: dict[str, Callable[[Path], Mapping[str, list[Segment]]]] = {"MLF": htk.read_mlf, "CTM": ctm.read}
"""The kinds that hold the labels of many recordings."""


IN_MANIFEST = "the manifest's alignments"
"""The kind of phone times that a layout gives itself."""


def plain_name(name: str) -> str:
    """A name as it is matched. File systems differ in how they store accents, and a CTM cannot hold spaces."""
    return unicodedata.normalize("NFC", name).replace(" ", "_")


def kind_of(path: Path) -> str | None:
    name = path.name.lower()
    zipped = name.endswith(".gz")
    _, dot, suffix = name.removesuffix(".gz").rpartition(".")
    kind = KINDS.get(dot + suffix)
    return None if zipped and kind not in COLLECTIONS else kind


@dataclass(frozen=True, eq=False)
class LabelFile:
    """The labels of one recording or utterance: a whole file, or the entry `key` of a `collection`."""

    path: Path
    kind: str
    key: str = ""
    collection: Mapping[str, list[Segment]] | None = None

    def __str__(self) -> str:
        return f"{self.path}, {self.key}" if self.key else str(self.path)

    def read(self, sample_rate: int) -> list[LabelTier] | str:
        """The timed tiers, or the text of a plain transcript."""
        if self.collection is not None:
            return self._only_tier(self.collection[self.key], self.path if len(self.collection) > 1 else self.kind)
        if self.kind == "TextGrid":
            return self._textgrid_tiers()
        if self.kind == ".txt":
            return lab.strip_sample_numbers(read_text(self.path))
        if self.kind == ".lab":
            content = lab.read(self.path)
            return content if isinstance(content, str) else self._only_tier(content, self.kind)
        name = "phones" if self.kind == ".phn" else "words"
        return [LabelTier(name, self.kind, Track.of(str(self), lab.read_times(self.path, sample_rate)))]

    def silent_span(self, track: Track) -> tuple[float, float] | None:
        """The stretch in which a gap means silence. A CTM leaves pauses out; a TextGrid may end early."""
        if self.kind in ("CTM", IN_MANIFEST):
            return 0.0, math.inf
        return (track.start_s[0], track.end_s[-1]) if self.kind == "TextGrid" else None

    def has_unheard_blanks(self) -> bool:
        """Whether this began as a TextGrid of ours, which says `sil` for pauses and is blank between utterances."""
        return self.kind == "TextGrid" and ledger.status(self.path).state in ("unedited", "edited")

    def check_coverage(self, track: Track, duration_s: float) -> None:
        """A `.phn` file counts samples, so it fits its audio only at the rate that it was made for."""
        end_s = track.end_s[-1]
        if self.kind == ".phn" and end_s < 0.6 * duration_s and duration_s - end_s > 1:
            raise CorpusError(
                f"the labels end at {end_s:.6g} s, but the audio lasts {duration_s:.6g} s; "
                "they may count samples at another rate"
            )

    def _only_tier(self, segments: list[Segment], family: Hashable) -> list[LabelTier]:
        return [LabelTier("", family, Track.of(str(self), segments))]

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


class Match(NamedTuple):
    """`of_utterance`: the labels belong to this entry alone, and their times count from its start."""

    file: LabelFile
    of_utterance: bool


class _Labelled(NamedTuple):
    file: LabelFile
    folders: _Key


_Index = dict[_Key, list[_Labelled]]


class _Claims:
    """The keys under which entries look for labels."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.owners: dict[_Key, str] = {}
        self._contested: set[_Key] = set()
        for entry in entries:
            for key, of_utterance in _entry_keys(entry):
                owner = entry.item if of_utterance else str(entry.audio)
                if self.owners.setdefault(key, owner) != owner:
                    self._contested.add(key)
        self._audio_folders = {folder for entry in entries for folder in _folders(entry.audio.as_posix())[-1:]}
        self._audio_places = {entry.audio.parent for entry in entries}

    def find(self, index: _Index, entry: Entry, wanted: Callable[[Path], bool]) -> list[Match]:
        """The `wanted` files that are the entry's, from the surest to the loosest match.

        Raises:
            CorpusError: Even the surest match could be another recording's.
        """
        if not index:
            return []
        own_folder = _folders(entry.audio.as_posix())[-1:]
        matches: dict[LabelFile, Match] = {}
        for key, of_utterance in _entry_keys(entry):
            found = [each for each in index.get(key, ()) if each.file not in matches]
            if len(key) == 1:  # By stem alone, but never from the folder of another speaker.
                found = [f for f in found if f.folders[-1:] == own_folder or not self._is_audio_folder(f)]
            if matches:  # Beside other recordings, a file is more likely that of one which is gone.
                found = [each for each in found if each.file.path.parent not in self._audio_places]
            if not (found := [each for each in found if wanted(each.file.path)]):
                continue
            kinds_and_places = {(each.file.kind, each.folders) for each in found}
            if key not in self._contested and len(kinds_and_places) == len(dict(kinds_and_places)):
                matches |= {each.file: Match(each.file, of_utterance) for each in found}
            elif not matches:
                raise CorpusError(
                    f"cannot tell which labels are its own, as the name {key[-1]!r} is not unique "
                    f"({some((str(each.file) for each in found), 2)}); give labels the folders of their audio"
                )
        return list(matches.values())

    def _is_audio_folder(self, labelled: _Labelled) -> bool:
        return not self._audio_folders.isdisjoint(labelled.folders[-1:])


class Matcher:
    """Finds the label files of entries: those of --labels, and those that lie in the corpus.

    `rivals` are the entries of other corpora that the same --labels serve.
    """

    def __init__(self, place: Place, labels: Sequence[Path], entries: Sequence[Entry], rivals: Sequence[Entry]) -> None:
        self._place = place
        self._own_claims = _Claims(entries)
        self._all_claims = _Claims([*entries, *rivals]) if rivals else self._own_claims
        given = {path: _given_files(absolute(path)) for path in labels}
        self._given = {path: _index(*found) for path, found in given.items()}
        in_tree = place.files if place.path.is_dir() else []
        folders = sorted({entry.audio.parent for entry in entries} - {file.parent for file in in_tree})
        nearby = [*in_tree, *(file for folder in folders for file in folder.iterdir() if is_visible(file.name))]
        trees = [str(absolute(path)) for path in (place.path, *labels) if path.is_dir()]
        stems = sorted({key[-1] for key in self._own_claims.owners if key[0] != "/" or "/" not in key[-1]})
        self.search = LabelSearch(trees, list(map(str, folders)), stems)
        self.given_files = [file for _, files in given.values() for file in files]
        self.candidates = label_files_among(sorted(nearby, key=str), self.search)
        """The label files in the corpus that have the stem of a recording or utterance."""
        self._beside = _index(place.root, (file for file in self.candidates if kind_of(file) not in COLLECTIONS))
        self.recordings_of: dict[Path, set[Path]] = defaultdict(set)
        """For each label file that was matched, the audio files that it was matched to."""
        self.is_guess = cache(_is_guess)
        self._check_given()
        self._note_orphans()

    def given(self, entry: Entry, *, guesses: bool) -> list[Match]:
        """The user's files from --labels, best first; or with `guesses`, our own unedited output among them."""
        return self._ranked(self._all_claims, self._given.values(), entry, guesses)

    def beside(self, entry: Entry, *, guesses: bool) -> list[Match]:
        """As `given`, for the files in the corpus."""
        return self._ranked(self._own_claims, [self._beside], entry, guesses)

    def _ranked(self, claims: _Claims, indexes: Iterable[_Index], entry: Entry, guesses: bool) -> list[Match]:
        def wanted(path: Path) -> bool:
            return self.is_guess(path) == guesses

        matches = [match for index in indexes for match in claims.find(index, entry, wanted)]
        for match in matches:
            self.recordings_of[match.file.path].add(entry.audio)
        return sorted(matches, key=lambda match: _RANK[match.file.kind])

    def _check_given(self) -> None:
        claimed = self._all_claims.owners
        unmatched = [path for path, index in self._given.items() if index.keys().isdisjoint(claimed)]
        for path in unmatched:
            message = (
                f"--labels {path} matches no recording: its labels have names such as "
                f"{_examples(self._given[path])}, and the recordings such as {_examples(claimed)}."
            )
            if len(unmatched) == len(self._given):
                raise CorpusError(message)
            self._place.findings.notes.append(message)

    def _note_orphans(self) -> None:
        stems = set(self.search.stems)
        labels = (path for path in self._place.files if kind_of(path) not in (None, ".txt", *COLLECTIONS))
        if orphans := [path.name for path in labels if plain_name(path.stem) not in stems]:
            self._place.findings.notes.append(f"No recording has the stem of {some(orphans, 5)}.")


def _is_guess(path: Path) -> bool:
    try:
        return kind_of(path) != ".txt" and is_own_guess(path)
    except (FormatError, OSError):  # Reported when the file is read.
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


def _index(root: Path, files: Iterable[Path]) -> _Index:
    index = defaultdict(list)
    for path in files:
        kind = str(kind_of(path))
        if kind in COLLECTIONS:
            entries = COLLECTIONS[kind](path)
            named = [(LabelFile(path, kind, key, entries), key, _folders(key)) for key in entries]
        else:
            name = name_within(root, path) if path.is_relative_to(root) else path.with_suffix("").as_posix()
            named = [(LabelFile(path, kind), name, _folders(path.as_posix()))]
        for file, name, folders in named:
            for key in _keys(name, folders):
                index[key].append(_Labelled(file, folders))
    return index


def _entry_keys(entry: Entry) -> Iterator[tuple[_Key, bool]]:
    """From the surest key to the loosest, each with whether it names the utterance or its recording."""
    if entry.utterance_id and entry.utterance_id not in (entry.recording_id, entry.audio.stem):
        yield ("/", plain_name(entry.utterance_id)), True
    if entry.recording_id:
        yield ("/", plain_name(entry.recording_id)), False
    name = entry.recording if entry.recording_id is None else entry.audio.with_suffix("").as_posix()
    for key in _keys(name, _folders(entry.audio.as_posix())):
        yield key, False


def _keys(name: str, folders: _Key) -> list[_Key]:
    """The exact name, then the stem after fewer and fewer of its folders."""
    stem = plain_name(name).rpartition("/")[2]
    depths = range(min(len(folders), _FOLDERS_COMPARED), -1, -1)
    return [("/", plain_name(name)), *((*folders[len(folders) - depth :], stem) for depth in depths)]


def _folders(name: str) -> _Key:
    return tuple(filter(None, telling_folders(plain_name(name))))


def label_files_among(files: Iterable[Path], search: LabelSearch) -> list[Path]:
    stems = set(search.stems)
    return [file for file in files if kind_of(file) and plain_name(file.stem) in stems]
