"""The text files of a Kaldi data directory."""

import re
import shlex
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pipeline.base.errors import FormatError
from pipeline.base.text_files import excerpt, line_error, numbered_lines, parse_number, read_text

_ARCHIVE = re.compile(r"^(?:ark|scp)[,:]|\.ark$|:\d+(?:\[.*\])?$")
_SHELL_SYNTAX = re.compile(r"[|;&<>`$]")
_SILENCING = re.compile(r"\s(?:2>|<)\s*(?:/dev/null|NUL)\b")
_WINDOWS_PATH = re.compile(r"\\[\w.]")

# Each pattern matches a program's arguments, with a tab after each. They allow only what leaves times as they are:
# a range, a change of speed or a rate forced on the input would shift every label.
_VALUE = r"[^\t]+\t"
_FILE = r"(?P<file>-|[^-\t][^\t]*)\t"
_CONTAINER = r"(?:wav|sph|nist|flac|mp3|ogg|vorbis|opus|aiff?|au|caf|w64|mp4|m4a|webm)\t"
_SOX_GLOBAL = r"(?:-[qDGR]|-V\d?|--(?:no-dither|guard|norm(?:=-?[\d.]+)?|no-show-progress|ignore-length))\t"
_SOX_OUTPUT = rf"-[rcbet]\t?{_VALUE}|--(?:rate|channels|bits|encoding|type|endian)[=\t]{_VALUE}|-[LBs2]\t|{_SOX_GLOBAL}"
_SOX_EFFECT = r"(?:rate|channels|dither|gain|norm|vol)\t(?:-[a-zA-Z]\t)*(?:[-+]?[\d.]+(?:k|dB)?\t)?|remix\t-\t"
_FFMPEG_GLOBAL = rf"-(?:y|nostdin|nostats|hide_banner|bitexact|vn|sn|dn)\t|-(?:v|loglevel|threads)\t{_VALUE}"
_FFMPEG_OUTPUT = (
    rf"-(?:ar|ac|ab|f|acodec|c|c:a|codec:a|b:a|sample_fmt|map_metadata)\t{_VALUE}|-map\t0:a(?::0)?\t"
    rf"|-(?:af|filter:a)\taresample=\d+\t|{_FFMPEG_GLOBAL}"
)
_FFMPEG_CHANNEL = r"-map_channel\t0\.0\.|-(?:af|filter:a)\tpan=(?:mono|1c)\| ?(?:c0|FC) ?= ?c"
_CONVERSIONS = {
    "cat": re.compile(_FILE),
    "flac": re.compile(rf"(?:(?:-[cdsf]+|--(?:decode|stdout|silent|totally-silent|force))\t)*{_FILE}"),
    "sph2pipe": re.compile(rf"(?:(?:-f\t?(?:wav|rif|sph)|-[pua]|-c\t?(?P<from_1>[12]))\t)*{_FILE}"),
    "sox": re.compile(
        rf"(?:{_SOX_GLOBAL}|(?:-t\t?|--type[=\t])\.?{_CONTAINER})*{_FILE}(?>{_SOX_OUTPUT})*-\t"
        rf"(?:(?:(?!channels|remix)(?:{_SOX_EFFECT}))*remix\t(?P<from_1>[1-9]\d?)\t)?(?:{_SOX_EFFECT})*"
    ),
    "ffmpeg": re.compile(
        rf"(?:{_FFMPEG_GLOBAL}|-f\t{_CONTAINER})*-i\t{_FILE}(?:{_FFMPEG_OUTPUT})*"
        rf"(?:(?:{_FFMPEG_CHANNEL})(?P<from_0>\d\d?)\t(?:{_FFMPEG_OUTPUT})*)?"
        rf"(?:-|pipe:1?|/dev/stdout)\t(?:{_FFMPEG_GLOBAL})*"
    ),
}


class KaldiSegment(NamedTuple):
    """A line of a `segments` file. `end_s` is None for a segment that runs to the end of its recording."""

    recording: str
    start_s: float
    end_s: float | None


def read_table(path: Path) -> dict[str, str]:
    """Read `wav.scp`, `text`, `utt2spk` or the like: the rest of each line by its first word."""
    return {key: value for _, key, value in _rows(path)}


def read_segments(path: Path) -> dict[str, KaldiSegment]:
    """Read a `segments` file, by utterance id."""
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
    """The file that a `wav.scp` entry stands for, and the channel (from 0) if it picks one. Runs nothing.

    >>> audio_source("sph2pipe -f wav -c 2 call.sph |")
    ('call.sph', 1)
    """
    entry = entry.strip()
    if entry.endswith("|"):
        return _decoded_file(entry.removesuffix("|").strip())
    if _ARCHIVE.search(entry):
        raise FormatError(f"{excerpt(entry)} points into a Kaldi archive; list the audio files instead")
    if not entry:
        raise FormatError("the entry names no audio file")
    return re.sub(r"""^(["'])(.+)\1$""", r"\2", entry), None


def _decoded_file(command: str) -> tuple[str, int | None]:
    """The file and channel that a chain of commands only converts. Any other chain is refused."""
    refusal = FormatError(
        f"the command {excerpt(command)} is never run, and is understood only where flac, sph2pipe, sox or ffmpeg "
        "just converts one file; save its output as a file and list that"
    )
    words = shlex.shlex(_SILENCING.sub(" ", command), posix=True, punctuation_chars="|")
    words.whitespace_split, words.commenters = True, ""
    if _WINDOWS_PATH.search(command):
        words.escape = ""
    try:
        stages = [list(stage) for is_bar, stage in groupby(words, lambda word: word == "|") if not is_bar]
        (file, channel), *later = (_conversion(*stage) for stage in stages)
    except ValueError:
        raise refusal from None
    if file == "-" or _SHELL_SYNTAX.search(file):
        raise refusal
    keeps_channels = stages[0][0].endswith(("cat", "flac"))
    for source, picked in later:
        if source != "-" or (picked is not None and not keeps_channels):
            raise refusal
        channel, keeps_channels = channel if picked is None else picked, False
    return file, channel


def _conversion(program: str, *arguments: str) -> tuple[str, int | None]:
    """The file that a program converts, and the channel that it picks. Raises ValueError if it does more."""
    pattern = _CONVERSIONS.get(PureWindowsPath(program).name.lower().removesuffix(".exe"))
    if not (match := pattern and pattern.fullmatch("".join(f"{argument}\t" for argument in arguments))):
        raise ValueError(program)
    found = match.groupdict()
    if picked := found.get("from_1"):
        return match["file"], int(picked) - 1
    return match["file"], int(picked) if (picked := found.get("from_0")) else None
