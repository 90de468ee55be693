"""CMU Sphinx, as in AN4: `etc/NAME.fileids` lists recordings under `wav`, and `NAME.transcription` has their text."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pipeline.corpus.layouts.listing import Entry, Listing, Place
from pipeline.corpus.paths import split_named, telling_folders
from pipeline.errors import CorpusError
from pipeline.formats.text import numbered_lines, read_text

_SUFFIXES = (".fileids", ".transcription")
_TEXT_AND_ID = re.compile(r"(.*)\(([^()]+)\)")
_MARKUP = re.compile(r"</?s>|<sil>|(?<=\S)\(\d+\)")


def find(place: Place) -> Listing | None:
    named = dict.fromkeys(path.with_suffix(".fileids") for path in place.files if path.suffix in _SUFFIXES)
    lists = [path for path in named if all(path.with_suffix(suffix).is_file() for suffix in _SUFFIXES)]
    if not lists:
        return None
    return Listing("Sphinx file lists", "each recording's folder", place.entries_of(lists, _entries))


def _entries(place: Place, path: Path) -> Iterator[Entry]:
    file_ids = [(number, line.replace("\\", "/")) for number, line in numbered_lines(read_text(path))]
    transcription = path.with_suffix(".transcription")
    texts = _texts(transcription, [file_id for _, file_id in file_ids])
    for (number, file_id), text in zip(file_ids, texts, strict=True):
        line = f"{path}, line {number}"
        try:
            if text is None:
                raise CorpusError(f"no line of {transcription.name} can be told to be that of {file_id}")
            audio = place.locate(file_id, path, folders=("../wav",))
        except CorpusError as error:
            place.leave_out(line, error)
            continue
        speaker = next(reversed(telling_folders(file_id)), None)
        yield Entry(file_id, file_id, audio, text=text, speaker=speaker, split=split_named(path.stem), line=line)


def _texts(path: Path, file_ids: list[str]) -> list[str | None]:
    """The text of each recording. Lines end in `(id)`, and pair up by order where those ids repeat."""
    matches = [_TEXT_AND_ID.fullmatch(line) for _, line in numbered_lines(read_text(path))]
    lines = [(match[2].strip(), " ".join(_MARKUP.sub("", match[1]).split())) for match in matches if match]
    stems = [PurePosixPath(file_id).name for file_id in file_ids]
    if [name for name, _ in lines] == stems:
        return [text for _, text in lines]
    uses, stem_uses = Counter(name for name, _ in lines), Counter(stems)
    by_id = {name: text for name, text in lines if uses[name] == 1}
    return [
        by_id.get(file_id, by_id.get(stem) if stem_uses[stem] == 1 else None)
        for file_id, stem in zip(file_ids, stems, strict=True)
    ]
