"""CSV and TSV manifests with one row per utterance, as those of Common Voice and LJSpeech are."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pipeline.audio import AUDIO_SUFFIXES
from pipeline.base.errors import CorpusError, FormatError
from pipeline.base.messages import some
from pipeline.corpus.layouts.listing import NOT_IN_A_SPLIT, Entry, Listing, Place
from pipeline.corpus.paths import name_within, prefer_splits, split_named
from pipeline.formats import table
from pipeline.formats.table import TABLE_SUFFIXES

_COMMON_VOICE_EXTRAS = re.compile(r"(invalidated|other|reported|clip_durations|(un)?validated_sentences)\.tsv")
_LJSPEECH_CLIP = re.compile(r"(LJ)\d{3}-\d{4}")
_TIME_HEADING = re.compile(r"(start|begin|onset|end|stop|offset)_")
_END_HEADING = re.compile(r"(end|stop|offset|duration|dur)_")


def find(place: Place, text_headings: Sequence[str] = ()) -> Listing | None:
    """`text_headings` may also head the text, and come before the usual ones."""
    paths = _top_tables(place)
    if not paths:
        return None
    read = partial(_read, text_headings=text_headings)
    tables = _manifests_among(place, paths, read) if place.path.is_dir() else {place.path: read(place.path)}
    if not tables:
        return None
    entries = [entry for path, rows in tables.items() for entry in _entries(place, path, rows)]
    others = [path for path in paths if path not in tables]
    if any(_COMMON_VOICE_EXTRAS.fullmatch(path.name) for path in others):
        place.pass_over([*others, others[0].with_name("clips")], NOT_IN_A_SPLIT)  # They may have a million rows.
    else:
        unread = [path for path in others if path not in prefer_splits(place.root, paths)]
        place.pass_over_lists(unread, lambda place, path: _entries(place, path, read(path)), entries)
    layout = f"manifest ({some(path.name for path in tables)})"
    return Listing(layout, "the manifest's speaker column", _named(place.root, entries))


def _top_tables(place: Place) -> list[Path]:
    """The tables at the top of the corpus, or else those of the first folder that merely wraps all its audio."""
    tables = [path for path in place.files if path.suffix.lower() in TABLE_SUFFIXES]
    if tables and (folders := {path.parent for path in place.files if path.suffix.lower() in AUDIO_SUFFIXES}):
        shared = Path(os.path.commonpath(folders))
        top = min((p.parent for p in tables if shared.is_relative_to(p.parent)), default=place.root)
    else:
        top = place.root
    return [path for path in tables if path.parent == top]


def _read(path: Path, text_headings: Sequence[str]) -> list[table.Row]:
    rows = table.read_manifest(path, find_columns)
    if heading := next((heading for heading in text_headings if rows and heading in rows[0].cells), None):
        for row in rows:
            row.cells["text"] = row.cells[heading]
    return rows


def _manifests_among(
    place: Place, paths: list[Path], read: Callable[[Path], list[table.Row]]
) -> dict[Path, list[table.Row]]:
    """Other tables, such as one of speakers, may lie in a corpus too; a manifest has audio and text."""
    tables = {}
    for path in prefer_splits(place.root, [p for p in paths if not _COMMON_VOICE_EXTRAS.fullmatch(p.name)]):
        try:
            rows = read(path)
        except FormatError as error:
            place.leave_out(str(path), error)
            continue
        if rows and {"audio", "text"} <= find_columns(rows[0].cells).keys():
            tables[path] = rows
    if len(tables) > 1 and not all(split_named(path.stem) for path in tables):
        names = some(path.name for path in tables)
        raise CorpusError(f"{place.root} holds several manifests ({names}); name the one to use as the corpus")
    return tables


def _entries(place: Place, path: Path, rows: list[table.Row]) -> list[Entry]:
    columns = _checked_columns(path, rows)
    entries = []
    for row in rows:
        line = f"{path}, line {row.line}"
        if row.fault:
            place.leave_out(line, row.fault)
            continue
        cells = {meaning: row.cells[heading] for meaning, heading in columns.items() if row.cells[heading]}
        if "text" in columns:
            cells.setdefault("text", "")
        try:
            entries.append(_entry(place, path, line, cells))
        except (CorpusError, FormatError) as error:
            place.leave_out(line, error)
    return entries


def _checked_columns(path: Path, rows: list[table.Row]) -> dict[str, str]:
    headings = rows[0].cells if rows else {}
    columns = find_columns(headings)
    if "audio" not in columns:
        raise CorpusError(
            f"{path}: a manifest needs rows under a column headed `audio`, `path` or `file`; "
            f"its columns are {some(headings) or 'empty'}"
        )
    if "offset" in columns:  # Phoneticians pair it with an onset, and engineers with a duration.
        columns.setdefault("end" if "start" in columns else "start", columns.pop("offset"))
    if "start" not in columns:
        columns.pop("duration", None)
    # A time in another unit must not be dropped, or the row would take audio that is not its own.
    if columns.keys().isdisjoint({"end", "duration"}) or "start" not in columns:
        time_heading = _END_HEADING if "start" in columns else _TIME_HEADING
        if unread := [heading for heading in headings if time_heading.match(heading)]:
            raise CorpusError(f"{path}: give {some(unread)} in seconds, under the headings `start` and `end`")
    return columns


def _entry(place: Place, path: Path, line: str, cells: dict[str, str]) -> Entry:
    if "audio" not in cells:
        raise CorpusError("the row names no audio file")
    if "start" not in cells and "end" in cells:
        raise CorpusError("the row has an end but no start")
    start_s = table.parse_seconds(cells.get("start", "0"))
    end_s = None
    if "end" in cells:
        end_s = table.parse_seconds(cells["end"])
    elif "duration" in cells:
        end_s = round(start_s + table.parse_seconds(cells["duration"]), 9)
    split = split_named(cells.get("split", path.stem))
    channel = cells.get("channel")
    if channel is not None and not (channel.isdecimal() and int(channel) > 0):
        raise CorpusError(f"channel {channel!r} is not a number counted from 1")
    one_reader = _LJSPEECH_CLIP.fullmatch(cells["audio"])
    return Entry(
        "",
        "",
        place.locate(cells["audio"], path),
        None if channel is None else int(channel) - 1,
        start_s,
        end_s,
        text=cells.get("text"),
        speaker=cells.get("speaker", one_reader[1] if one_reader else None),
        split=split,
        utterance_id=cells.get("id"),
        line=line,
    )


def _named(root: Path, entries: list[Entry]) -> list[Entry]:
    """Name recordings by their path from the manifest, or else from the folder that holds them all."""
    if not all(entry.audio.is_relative_to(root) for entry in entries):
        root = Path(os.path.commonpath([entry.audio.parent for entry in entries]))
    row_counts = Counter(entry.audio for entry in entries)
    named = []
    for entry in entries:
        recording = name_within(root, entry.audio)
        name = recording if row_counts[entry.audio] == 1 else f"{recording}@{entry.start_s:.3f}"
        named.append(replace(entry, name=name, recording=recording))
    return named


_HEADINGS = {
    "audio": "audio audiopath audiofilepath audiofile wav wavpath wavfile wavfilename path filepath filename "
    "file recording",
    "text": "text transcript transcription sentence words wrd orthography phones phonemes",
    "speaker": "speaker speakerid speakername spk spkid clientid talker participant participantid subject",
    "start": "start starts starttime starttimes startsec begin begintime onset tmin xmin",
    "end": "end ends endtime endtimes endsec stop tmax xmax",
    "offset": "offset",
    "duration": "duration durations dur",
    "split": "split subset partition set",
    "channel": "channel",
    "id": "id utteranceid uttid",
}


def find_columns(headings: Collection[str]) -> dict[str, str]:
    """The heading that gives each of `audio`, `text`, `speaker` and so on, for those that the table has."""
    by_letters = {heading.replace("_", ""): heading for heading in headings}
    columns = {}
    for meaning, names in _HEADINGS.items():
        if name := next((name for name in names.split() if name in by_letters), None):
            columns[meaning] = by_letters[name]
    return columns
