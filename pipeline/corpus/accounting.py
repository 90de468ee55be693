"""Accounting for each file of a corpus that could be audio or labels: used, passed over or left out."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.audio import AUDIO_SUFFIXES
from pipeline.base.errors import FormatError
from pipeline.base.messages import Findings, LeftOut, some
from pipeline.base.text_files import numbered_lines, read_text
from pipeline.corpus.annotations.label_files import COLLECTIONS, kind_of
from pipeline.corpus.layouts.listing import Entry, Place
from pipeline.corpus.paths import absolute, telling_folders
from pipeline.formats.table import TABLE_SUFFIXES

OWN_OUTPUT = "phonepipe's own unedited output"
OUTRANKED = "other labels of the recording come first"
NO_RECORDING = "no recording has that stem and those folders"

_UNREAD_SUFFIXES = frozenset({".cha", ".eaf", ".exb", ".par", ".rec", ".rttm", ".srt", ".stm", ".trs", ".vtt"})


def account_for_files(
    place: Place, entries: Sequence[Entry], used: Collection[Path], labels: Mapping[Path, str | None]
) -> None:
    """Enter each file in the findings, and list as left out the audio that nothing explains.

    Args:
        labels: For label files that were looked at, why one is passed over if it is unused; None if it was left out
            along with its recording.
    """
    findings = place.findings
    listed = {entry.audio for entry in entries}
    named = {item.rsplit(", ", cuts)[0] for item, _ in findings.left_out for cuts in range(3)}
    audio = [file for file in place.files if file.suffix.lower() in AUDIO_SUFFIXES]
    others = [file for file in place.files if _may_be_labels(file, place.root)]
    unused_audio = {_place_of(file) for file in audio if file not in listed}
    in_bad_rows = _names_in_rows(findings.left_out) if unused_audio else set()
    used_by_identity: set[Path] = set()
    deliberate, findings.passed_over = findings.passed_over, {}

    def reason_to_pass_over(file: Path) -> str | None:
        nonlocal used_by_identity
        if reason := next(filter(None, map(deliberate.get, (file, *file.parents))), None):
            return reason
        if file.suffix.lower() in AUDIO_SUFFIXES:
            used_by_identity = used_by_identity or {path.resolve() for path in listed}
            return "a link leads to it under another name" if file.resolve() in used_by_identity else None
        if file in labels:
            return labels[file]
        if kind_of(file) in COLLECTIONS:
            return "CTM and MLF files are only read when --labels names them"
        if not kind_of(file):
            return "not the manifest" if file.suffix.lower() in TABLE_SUFFIXES else "not a kind of labels that is read"
        return "the recording is not used" if _place_of(file) in unused_audio else NO_RECORDING

    for file in dict.fromkeys([*audio, *(entry.audio for entry in entries), *others, *labels]):
        is_in_bad_row = file.name in in_bad_rows and file.suffix.lower() in AUDIO_SUFFIXES
        if file in used:
            findings.files[file] = "used"
        elif file in listed or file in findings.files or str(file) in named or is_in_bad_row:
            findings.files[file] = "left out"
        elif reason := reason_to_pass_over(file):
            findings.files[file] = "passed over"
            findings.passed_over[file] = reason
        else:
            findings.files[file] = "left out"
            if file not in labels:
                findings.left_out.append(LeftOut(str(file), "no usable entry of the corpus names this recording"))


def manifests_among(read: Iterable[Path], entries: Sequence[Entry]) -> list[Path]:
    """Of the files that a layout read, all but the tables that turned out to list no recordings."""
    listing = {entry.line.rpartition(", ")[0] for entry in entries if entry.line}
    return [path for path in read if path.suffix.lower() not in TABLE_SUFFIXES or str(path) in listing]


def note_encodings(read: Mapping[Path, bool], findings: Findings) -> None:
    """Name the files that were not Unicode, given for each file that was read whether it was."""
    if names := sorted(absolute(path).name for path, is_unicode in read.items() if not is_unicode):
        findings.notes.append(
            f"Not Unicode, so read as Windows-1252: {some(names)}. If letters look wrong, save them as UTF-8."
        )


def _names_in_rows(left_out: Iterable[LeftOut]) -> set[str]:
    """The file names in the rows of manifests that are listed already."""
    rows = defaultdict(list)
    for item, _ in left_out:
        if match := re.fullmatch(r"(.+), line (\d+)", item):
            rows[Path(match[1])].append(int(match[2]))
    names = set()
    for path, numbers in rows.items():
        with suppress(FormatError):
            lines = dict(numbered_lines(read_text(path)))
            names |= {name.strip() for number in numbers for name in re.split(r'[,;|\t"/\\]', lines.get(number, ""))}
    return names


def _may_be_labels(file: Path, root: Path) -> bool:
    suffix = file.suffix.lower()
    return suffix in _UNREAD_SUFFIXES or (suffix in TABLE_SUFFIXES and file.parent == root) or bool(kind_of(file))


def _place_of(file: Path) -> tuple[str, ...]:
    return (*telling_folders(file.as_posix()), file.stem)
