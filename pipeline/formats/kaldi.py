"""The text files of a Kaldi data directory."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pipeline.errors import FormatError
from pipeline.formats.text import excerpt, line_error, numbered_lines, parse_number, read_text

_ARCHIVE = re.compile(r"^(?:ark|scp)[,:]|\.ark$|:\d+(?:\[.*\])?$")
_SHELL_SYNTAX = re.compile(r"[|;&<>`$]")
# Only options that leave the samples as they are: a time range, for one, would shift every label.
_PLAIN_OPTIONS = {
    "flac": re.compile(r"(?:(?:-[cdsf]+|--(?:decode|stdout|silent|totally-silent|force)) )*"),
    "sph2pipe": re.compile(r"(?:(?:-f ?(?:wav|rif|sph)|-[pua]|-c ?(?P<channel>[12])) )*"),
}


class KaldiSegment(NamedTuple):
    """`end_s` is None for a segment that runs to the end of its recording."""

    recording: str
    start_s: float
    end_s: float | None


def read_table(path: Path) -> dict[str, str]:
    """The rest of each line by its first word: `wav.scp`, `text`, `utt2spk` and the like."""
    return {key: value for _, key, value in _rows(path)}


def read_segments(path: Path) -> dict[str, KaldiSegment]:
    """A `segments` file, by utterance id."""
    segments = {}
    for number, utterance, value in _rows(path):
        try:
            recording, start, end = value.split()
            start_s, end_s = parse_number(start), parse_number(end)
        except ValueError:
            cause = f"expected 'recording start end' after the id, found {excerpt(value)}"
            raise line_error(path, number, cause) from None
        segments[utterance] = KaldiSegment(recording, start_s, None if end_s == -1 else end_s)
    return segments


def _rows(path: Path) -> Iterator[tuple[int, str, str]]:
    first_seen: dict[str, tuple[int, list[str]]] = {}
    for number, line in numbered_lines(read_text(path)):
        key, *rest = line.split(maxsplit=1)
        first_number, first_rest = first_seen.setdefault(key, (number, rest))
        if rest != first_rest:
            raise line_error(path, number, f"the id {excerpt(key)} has another value on line {first_number}")
        yield number, key, "".join(rest)


def audio_source(entry: str) -> tuple[str, int | None]:
    """The file that a `wav.scp` entry stands for, and the channel (from 0) if it picks one. Runs nothing."""
    entry = entry.strip()
    if entry.endswith("|"):
        return _decoded_file(entry.removesuffix("|").strip())
    if _ARCHIVE.search(entry):
        raise FormatError(f"{excerpt(entry)} points into a Kaldi archive; list the audio files instead")
    if not entry:
        raise FormatError("the entry names no audio file")
    return re.sub(r"""^(["'])(.+)\1$""", r"\2", entry), None


def _decoded_file(command: str) -> tuple[str, int | None]:
    refusal = FormatError(
        f"the command {excerpt(command)} is never run, and only plain flac and sph2pipe commands "
        "are understood; save its output as a file and list that"
    )
    try:
        program, *options, file = shlex.split(command)
    except ValueError:
        raise refusal from None
    plain_options = _PLAIN_OPTIONS.get(PurePosixPath(program).name)
    match = plain_options and plain_options.fullmatch("".join(f"{option} " for option in options))
    if not match or file.startswith("-") or _SHELL_SYNTAX.search(file):
        raise refusal
    channel = match.groupdict().get("channel")
    return file, int(channel) - 1 if channel else None
