"""LibriSpeech: `speaker/chapter/speaker-chapter-number.flac`, and a `.trans.txt` file per chapter."""

import re
from pathlib import Path

from pipeline.corpus.layouts.listing import Entry, Listing, Place
from pipeline.corpus.paths import split_of_folders, telling_folders
from pipeline.errors import FormatError
from pipeline.formats import kaldi

_UTTERANCE = re.compile(r"\d+-\d+-\d+")


def find(place: Place) -> Listing | None:
    if not place.audio or not all(_UTTERANCE.fullmatch(audio.stem) for audio in place.audio.values()):
        return None
    chapters = [path for path in dict.fromkeys(map(_chapter_file, place.audio.values())) if path.is_file()]
    if not chapters and not all(map(_is_in_chapter_folder, place.audio.values())):
        return None
    texts: dict[Path, dict[str, str]] = {}
    for chapter in chapters:
        try:
            texts[chapter] = kaldi.read_table(chapter)
        except FormatError as error:
            place.leave_out(str(chapter), error)
    entries = [
        Entry(
            name,
            name,
            audio,
            text=texts.get(_chapter_file(audio), {}).get(audio.stem),
            speaker=audio.stem.partition("-")[0],
            split=split_of_folders(telling_folders(name)),
        )
        for name, audio in place.audio.items()
    ]
    return Listing("LibriSpeech", "the first number of each file name", entries)


def _chapter_file(audio: Path) -> Path:
    return audio.with_name(f"{audio.stem.rpartition('-')[0]}.trans.txt")


def _is_in_chapter_folder(audio: Path) -> bool:
    return list(audio.parts[-3:-1]) == audio.stem.split("-")[:2]
