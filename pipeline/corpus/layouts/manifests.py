"""Corpora that list their utterances: Kaldi data directories, Lhotse manifests, and CSV or TSV tables."""

import math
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
from pipeline.corpus.annotations.intervals import Track
from pipeline.corpus.paths import NOT_IN_A_SPLIT, CorpusPath, name_within, prefer_splits, split_named, split_of_folders
from pipeline.corpus.records import Listing, Recording, Utterance
from pipeline.formats import kaldi, lhotse, table
from pipeline.formats.table import TABLE_SUFFIXES

_LHOTSE_MANIFEST = re.compile(r"(.*)(recordings|supervisions|cuts)(.*\.jsonl?(?:\.gz)?)")
_COMMON_VOICE_EXTRAS = re.compile(r"(invalidated|other|reported|clip_durations|(un)?validated_sentences)\.tsv")
_LJSPEECH_CLIP = re.compile(r"(LJ)\d{3}-\d{4}")
_TIME_HEADING = re.compile(r"(start|begin|onset|end|stop|offset)_")
_END_HEADING = re.compile(r"(end|stop|offset|duration|dur)_")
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


def find_kaldi(corpus: CorpusPath) -> Listing | None:
    """List Kaldi data directories: `wav.scp`, and perhaps `segments`, `text` and `utt2spk`."""
    found = [path.parent for path in corpus.files if path.name == "wav.scp"]
    # Folders such as `train/split4/1` hold pieces of the directory around them.
    outermost = [folder for folder in found if not set(folder.parents).intersection(found)]
    if not outermost:
        return None
    return Listing("Kaldi data directory", "utt2spk", corpus.read_lists(outermost, _kaldi_utterances))


def _kaldi_utterances(corpus: CorpusPath, folder: Path) -> list[Utterance]:
    """Read one Kaldi data directory."""
    sources = kaldi.read_table(folder / "wav.scp")
    texts, speakers = (_optional_table(folder / name) for name in ("text", "utt2spk"))
    by_speaker = {name: _optional_table(folder / f"spk2{name}") for name in ("gender", "age")}
    attributes = {
        utterance: {name: values[speaker] for name, values in by_speaker.items() if values.get(speaker)}
        for utterance, speaker in speakers.items()
    }
    if len(speakers) > 1 and all(utterance == speaker for utterance, speaker in speakers.items()):
        speakers = {}  # Kaldi's way to say that speakers are unknown.
    listed_in = folder / "segments"
    if listed_in.is_file():
        segments = kaldi.read_segments(listed_in)
        if open_ended := sum(segment.end_s is None for segment in segments.values()):
            corpus.findings.mended["end times of -1 set to the end of the recording"] += open_ended
    else:
        listed_in = folder / "wav.scp"
        segments = {recording: kaldi.KaldiSegment(recording, 0.0, None) for recording in sources}
    for utterance in sorted(texts.keys() - segments.keys()):
        corpus.leave_out(f"{folder / 'text'}, {utterance}", f"not listed in {listed_in.name}")

    folders = folder.relative_to(corpus.root).parts
    entries = []
    for utterance, (recording, start_s, end_s) in segments.items():
        line = f"{listed_in}, {utterance}"
        try:
            if recording not in sources:
                raise CorpusError(f"recording {recording} is not in wav.scp")
            written, channel = kaldi.audio_source(sources[recording])
            audio = corpus.locate(written, folder / "wav.scp")
        except (CorpusError, FormatError) as error:
            corpus.leave_out(line, error)
            continue
        entries.append(
            Utterance(
                "/".join((*folders, utterance)),
                Recording("/".join((*folders, recording)), audio, channel=channel, id=recording),
                start_s,
                math.inf if end_s is None else end_s,
                text=texts.get(utterance),
                speaker=speakers.get(utterance) or None,
                split=split_of_folders(folders),
                id=utterance,
                origin=line,
                attributes=attributes.get(utterance, {}),
            )
        )
    return entries


def _optional_table(path: Path) -> dict[str, str]:
    return kaldi.read_table(path) if path.is_file() else {}


def find_lhotse(corpus: CorpusPath) -> Listing | None:
    """List Lhotse manifests: pairs of recordings and supervisions, or else cuts."""
    named = [(path, match) for path in corpus.files if (match := _LHOTSE_MANIFEST.fullmatch(path.name))]
    pairs = {}
    for path, match in named:
        recordings, supervisions = (path.with_name(match[1] + k + match[3]) for k in ("recordings", "supervisions"))
        if match[2] != "cuts" and recordings.is_file() and supervisions.is_file():
            pairs[supervisions] = recordings
    manifests = list(pairs) or [path for path, match in named if match[2] == "cuts"]
    if not manifests:
        if named and not corpus.audio:
            raise CorpusError(f"{named[0][0]}: needs a recordings and a supervisions manifest, named alike")
        return None
    if pairs:
        corpus.pass_over((path for path, match in named if match[2] == "cuts"), "cuts, beside their supervisions")
    entries = corpus.read_lists(manifests, lambda corpus, path: _lhotse_utterances(corpus, path, pairs.get(path)))
    return Listing("Lhotse manifests", "the supervisions", entries)


def _lhotse_utterances(corpus: CorpusPath, manifest: Path, recordings_manifest: Path | None) -> list[Utterance]:
    """Read a manifest of supervisions, or of cuts if there is no `recordings_manifest`."""
    if recordings_manifest:
        recordings = lhotse.read_recordings(recordings_manifest, corpus.leave_out)
        supervisions = lhotse.read_supervisions(manifest, corpus.leave_out)
    else:
        recordings, supervisions = lhotse.read_cuts(manifest, corpus.leave_out)
    by_id = {recording.id: recording for recording in recordings}
    entries = []
    for each in supervisions:
        line = f"{manifest}, {each.id}"
        try:
            if each.recording not in by_id:
                raise CorpusError(f"recording {each.recording} is not among the recordings")
            written, channel = by_id[each.recording].audio_source(each.channels)
            audio = corpus.locate(written, manifest)
        except (CorpusError, FormatError) as error:
            corpus.leave_out(line, error)
            continue
        if each.phones is None:
            corpus.leave_out(f"{line}, phone alignment", "its times cannot be placed within the supervision")
        entries.append(
            Utterance(
                each.id,
                Recording(each.recording, audio, channel=channel, id=each.recording),
                each.start_s,
                each.end_s,
                text=each.text,
                speaker=each.speaker,
                split=split_of_folders(manifest.relative_to(corpus.root).parts),
                id=each.id,
                origin=line,
                labels=Track.of(line, each.phones) if each.phones else None,
                attributes=dict(each.attributes),
            )
        )
    return entries


def find_table(corpus: CorpusPath, text_headings: Sequence[str] = ()) -> Listing | None:
    """List CSV or TSV manifests with one row per utterance, as those of Common Voice and LJSpeech are.

    `text_headings` may also head the text, and come before the usual headings.
    """
    paths = _top_tables(corpus)
    if not paths:
        return None
    read = partial(_read_rows, text_headings=text_headings)
    tables = _manifests_among(corpus, paths, read) if corpus.path.is_dir() else {corpus.path: read(corpus.path)}
    if not tables:
        return None
    entries = [entry for path, rows in tables.items() for entry in _table_utterances(corpus, path, rows)]
    others = [path for path in paths if path not in tables]
    if any(_COMMON_VOICE_EXTRAS.fullmatch(path.name) for path in others):
        corpus.pass_over([*others, others[0].with_name("clips")], NOT_IN_A_SPLIT)  # They may have a million rows.
    else:
        unread = [path for path in others if path not in prefer_splits(corpus.root, paths)]
        corpus.pass_over_lists(unread, lambda corpus, path: _table_utterances(corpus, path, read(path)), entries)
    layout = f"manifest ({some(path.name for path in tables)})"
    return Listing(layout, "the manifest's speaker column", _named(corpus.root, entries))


def _top_tables(corpus: CorpusPath) -> list[Path]:
    """The tables at the top of the corpus, or else those of the first folder that merely wraps all its audio."""
    tables = [path for path in corpus.files if path.suffix.lower() in TABLE_SUFFIXES]
    if tables and (folders := {path.parent for path in corpus.files if path.suffix.lower() in AUDIO_SUFFIXES}):
        shared = Path(os.path.commonpath(folders))
        top = min((p.parent for p in tables if shared.is_relative_to(p.parent)), default=corpus.root)
    else:
        top = corpus.root
    return [path for path in tables if path.parent == top]


def _read_rows(path: Path, text_headings: Sequence[str]) -> list[table.Row]:
    rows = table.read_manifest(path, find_columns)
    if heading := next((heading for heading in text_headings if rows and heading in rows[0].cells), None):
        for row in rows:
            row.cells["text"] = row.cells[heading]
    return rows


def _manifests_among(
    corpus: CorpusPath, paths: list[Path], read: Callable[[Path], list[table.Row]]
) -> dict[Path, list[table.Row]]:
    """Read the tables that have audio and text. Others, such as one of speakers, may lie in a corpus too."""
    tables = {}
    for path in prefer_splits(corpus.root, [p for p in paths if not _COMMON_VOICE_EXTRAS.fullmatch(p.name)]):
        try:
            rows = read(path)
        except FormatError as error:
            corpus.leave_out(str(path), error)
            continue
        if rows and {"audio", "text"} <= find_columns(rows[0].cells).keys():
            tables[path] = rows
    if len(tables) > 1 and not all(split_named(path.stem) for path in tables):
        names = some(path.name for path in tables)
        raise CorpusError(f"{corpus.root} holds several manifests ({names}); name the one to use as the corpus")
    return tables


def _table_utterances(corpus: CorpusPath, path: Path, rows: list[table.Row]) -> list[Utterance]:
    """Read a table's rows, and leave out the faulty ones."""
    columns = _checked_columns(path, rows)
    entries = []
    for row in rows:
        line = f"{path}, line {row.line}"
        if row.fault:
            corpus.leave_out(line, row.fault)
            continue
        cells = {meaning: row.cells[heading] for meaning, heading in columns.items() if row.cells[heading]}
        if "text" in columns:
            cells.setdefault("text", "")
        try:
            entries.append(_row_utterance(corpus, path, line, cells, further_cells(row, columns.values())))
        except (CorpusError, FormatError) as error:
            corpus.leave_out(line, error)
    return entries


def _checked_columns(path: Path, rows: list[table.Row]) -> dict[str, str]:
    """Find a manifest's columns, and raise CorpusError if it lacks audio or has times that would go unread."""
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


def _row_utterance(
    corpus: CorpusPath, path: Path, line: str, cells: dict[str, str], attributes: dict[str, str]
) -> Utterance:
    """Read one row. `_named` gives the utterance its name once all rows are known."""
    if "audio" not in cells:
        raise CorpusError("the row names no audio file")
    if "start" not in cells and "end" in cells:
        raise CorpusError("the row has an end but no start")
    start_s = table.parse_seconds(cells.get("start", "0"))
    end_s = math.inf
    if "end" in cells:
        end_s = table.parse_seconds(cells["end"])
    elif "duration" in cells:
        end_s = round(start_s + table.parse_seconds(cells["duration"]), 9)
    split = split_named(cells.get("split", path.stem))
    channel = cells.get("channel")
    if channel is not None and not (channel.isdecimal() and int(channel) > 0):
        raise CorpusError(f"channel {channel!r} is not a number counted from 1")
    one_reader = _LJSPEECH_CLIP.fullmatch(cells["audio"])
    return Utterance(
        "",
        Recording("", corpus.locate(cells["audio"], path), channel=None if channel is None else int(channel) - 1),
        start_s,
        end_s,
        text=cells.get("text"),
        speaker=cells.get("speaker", one_reader[1] if one_reader else None),
        split=split,
        id=cells.get("id"),
        origin=line,
        attributes=attributes,
    )


def further_cells(row: table.Row, used: Collection[str]) -> dict[str, str]:
    """The filled cells of a row under other headings than those `used`."""
    return {heading: cell for heading, cell in row.cells.items() if cell and heading not in used}


def _named(root: Path, entries: list[Utterance]) -> list[Utterance]:
    """Name recordings by their path from the manifest, or else from the folder that holds them all."""
    if not all(entry.audio.is_relative_to(root) for entry in entries):
        root = Path(os.path.commonpath([entry.audio.parent for entry in entries]))
    row_counts = Counter(entry.audio for entry in entries)
    named = []
    for entry in entries:
        recording = name_within(root, entry.audio)
        name = recording if row_counts[entry.audio] == 1 else f"{recording}@{entry.start_s:.3f}"
        named.append(replace(entry, name=name, recording=replace(entry.recording, name=recording)))
    return named


def find_columns(headings: Collection[str]) -> dict[str, str]:
    """Find the heading that gives each of `audio`, `text`, `speaker` and so on, for those that a table has.

    >>> find_columns(["client_id", "path", "sentence", "age"])
    {'audio': 'path', 'text': 'sentence', 'speaker': 'client_id'}
    """
    by_letters = {heading.replace("_", ""): heading for heading in headings}
    columns = {}
    for meaning, names in _HEADINGS.items():
        if name := next((name for name in names.split() if name in by_letters), None):
            columns[meaning] = by_letters[name]
    return columns
