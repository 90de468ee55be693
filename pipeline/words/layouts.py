"""Finding which word each clip holds, and who says it: from a manifest, from file names, or from folders."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple
from unicodedata import normalize

from pipeline.base.errors import CorpusError
from pipeline.base.text_files import read_text
from pipeline.corpus.layouts.manifests import find_table
from pipeline.corpus.paths import (
    CorpusPath,
    meaningful_folders,
    shared_depth,
    split_named,
)
from pipeline.corpus.records import (
    Listing,
    Recording,
    Split,
    Utterance,
)

Layout = Literal["auto", "names", "folders"]

_WORD_HEADINGS = ("word", "label", "digit", "class", "keyword", "command")
_SPLIT_LISTS: dict[str, Split] = {"validation_list.txt": "dev", "testing_list.txt": "test"}
_NOT_WORDS = ("_background_noise_", "background_noise", "_silence_")
_HOW_TO_LAY_OUT = "Name the files <word>_<speaker>_<take>, give each word a folder, or list them in a manifest."


class _File(NamedTuple):
    """An audio file with the `folders` that may name a word or a speaker, and the `parts` of its stem."""

    entry: Utterance
    folders: list[str]
    parts: list[str]


def list_words(corpus: CorpusPath, layout: Layout) -> Listing:
    """List the clips of a word corpus as utterances whose text is their word."""
    if not corpus.path.exists():
        raise CorpusError(f"{corpus.path}: no such file or folder")
    if layout == "auto" and (listed := find_table(corpus, _WORD_HEADINGS)):
        return listed
    if not (files := _files(corpus)):
        raise CorpusError(f"{corpus.path}: found no recordings and no manifest. {_HOW_TO_LAY_OUT}")
    if (_guess(corpus, files) if layout == "auto" else layout) == "names":
        return Listing("files named <word>_<speaker>_<take>", "file names", list(_by_names(corpus, files)))
    return Listing("a folder per word", "subfolders or the start of each file name", list(_by_folders(corpus, files)))


def _files(corpus: CorpusPath) -> list[_File]:
    """List the audio files that may be words, with their split and without the folders that they all share."""
    folders = {name: name.split("/")[:-1] for name in corpus.audio if set(name.split("/")).isdisjoint(_NOT_WORDS)}
    corpus.pass_over(
        (corpus.audio[name] for name in corpus.audio if name not in folders), "noise or silence, not a word"
    )
    _drop_shared(folders.values())
    # `test` may be a word, so a split needs every clip to be in one.
    is_split = all(found and split_named(found[0]) for found in folders.values())
    split_of = _listed_splits(corpus.root)
    files = []
    for name, found in folders.items():
        split = split_named(found.pop(0)) if is_split else split_of.get(name, "train") if split_of else None
        entry = Utterance(name, Recording(name, corpus.audio[name]), split=split)
        files.append(_File(entry, found, corpus.audio[name].stem.split("_")))
    _drop_shared(folders.values())
    return files


def _drop_shared(paths: Collection[list[str]]) -> None:
    depth = shared_depth(paths)
    for folders in paths:
        del folders[:depth]


def _listed_splits(root: Path) -> dict[str, Split]:
    """Read the lists of dev and test clips that Speech Commands has."""
    lists = {root / name: split for name, split in _SPLIT_LISTS.items() if (root / name).is_file()}
    return {line.rpartition(".")[0]: split for path, split in lists.items() for line in read_text(path).split("\n")}


def _guess(corpus: CorpusPath, files: Sequence[_File]) -> Layout:
    """Decide whether the words are in the names of the files or of their folders."""
    named = [file for file in files if len(file.parts) >= 3 and "nohash" not in file.parts]
    if 2 * len(named) <= len(files):
        if 2 * sum(not file.folders for file in files) > len(files):
            raise CorpusError(f"{corpus.path}: cannot tell the word in {files[0].entry.audio.name}. {_HOW_TO_LAY_OUT}")
        return "folders"
    unexplained = [file for file in named if not _has_folders_in_name(file)]
    if 2 * len(unexplained) > len(named):
        example = unexplained[0]
        raise CorpusError(
            f"{corpus.path}: the word in {example.entry.name} could be {example.folders[0]!r} or {example.parts[0]!r}. "
            "Say which with --layout folders or --layout names."
        )
    return "names"


def _has_folders_in_name(file: _File) -> bool:
    stem = f"_{file.entry.audio.stem}_".casefold()
    folders = meaningful_folders("/".join([*file.folders, ""]))
    return not folders or any(f"_{folder.casefold()}_" in stem for folder in folders)


def _by_names(corpus: CorpusPath, files: Sequence[_File]) -> Iterable[Utterance]:
    """Read <word>_<speaker>_<take>. Where there are more underscores, the other files and the folders settle it."""
    plain = [file.parts for file in files if len(file.parts) == 3]
    words, speakers = ({parts[index] for parts in plain} for index in (0, 1))
    for entry, folders, parts in files:
        readings = [("_".join(parts[:cut]), "_".join(parts[cut:-1])) for cut in range(1, len(parts) - 1)]
        if len(readings) > 1:
            readings = [(w, s) for w, s in readings if w in words or s in speakers or w in folders or s in folders]
        if len(readings) == 1 and all(readings[0]):
            yield replace(entry, text=readings[0][0], speaker=readings[0][1])
        elif len(parts) > 3:
            corpus.leave_out(entry.item, "its name has too many underscores to tell the word from the speaker")
        else:
            corpus.leave_out(entry.item, "it is not named <word>_<speaker>_<take>")


def _by_folders(corpus: CorpusPath, files: Sequence[_File]) -> Iterable[Utterance]:
    """Take the word from the top folder, and the speaker from the next or from the start of the file's name."""
    for entry, folders, _ in files:
        if not folders:
            corpus.leave_out(entry.item, "it is in no word's folder")
            continue
        word, *inner = folders
        stem = re.sub(f"(?i)^{re.escape(normalize('NFC', word))}_", "", normalize("NFC", entry.audio.stem))
        speaker, *take = stem.split("_")
        yield replace(entry, text=word, speaker=inner[0] if inner else speaker if take else None)
