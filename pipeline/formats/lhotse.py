"""Lhotse manifests of recordings, supervisions and cuts, as JSON or JSON Lines."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pipeline.errors import FormatError
from pipeline.formats import kaldi
from pipeline.formats.text import excerpt, line_error, numbered_lines, read_text

_Record = TypeVar("_Record")


class LhotseSource(NamedTuple):
    """`source` is a path if `type` is `file`. `channels` numbers the file's channels within the recording."""

    type: str
    channels: tuple[int, ...]
    source: str


class LhotseRecording(NamedTuple):
    """`transforms` names what Lhotse would do to the audio on loading it, such as `Speed`."""

    id: str
    sources: tuple[LhotseSource, ...]
    transforms: tuple[str, ...] = ()

    def audio_source(self, channels: tuple[int, ...] = (0,)) -> tuple[str, int | None]:
        """The file with the first of `channels`, and the channel in that file; None stands for all of it."""
        if changes := set(self.transforms) - {"Resample", "Volume"}:
            raise FormatError(f"recording {self.id} is altered on loading ({', '.join(sorted(changes))})")
        source = next((source for source in self.sources if channels[0] in source.channels), None)
        if source is None:
            raise FormatError(f"recording {self.id} has no channel {channels[0]}")
        channel = None if set(source.channels) <= set(channels) else source.channels.index(channels[0])
        if source.type == "file":
            return source.source, channel
        if source.type != "command":
            raise FormatError(f"recording {self.id} comes from a {source.type}, and only files are read")
        file, picked = kaldi.audio_source(f"{source.source.rstrip('| ')} |")
        return file, channel if picked is None else picked


class LhotseSupervision(NamedTuple):
    """Times count from the start of the recording."""

    id: str
    recording: str
    start_s: float
    end_s: float
    channels: tuple[int, ...]
    text: str | None
    speaker: str | None


def read_recordings(path: Path) -> list[LhotseRecording]:
    return _read(path, "recording", _recording)


def read_supervisions(path: Path) -> list[LhotseSupervision]:
    return _read(path, "supervision", _supervision)


def read_cuts(path: Path) -> tuple[list[LhotseRecording], list[LhotseSupervision]]:
    """The recordings and supervisions in a manifest of cuts that are neither mixed nor padded."""
    cuts = _read(path, "cut of one recording", _cut)
    recordings = {recording.id: recording for recording, _ in cuts}
    # A supervision that crosses the edge of a cut is listed in both cuts.
    supervisions = {(each.recording, each.id): each for _, listed in cuts for each in listed}
    return list(recordings.values()), list(supervisions.values())


def _read(path: Path, kind: str, build: Callable[[Any], _Record]) -> list[_Record]:
    records = []
    for place, item in _items(path):
        try:
            records.append(build(item))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise FormatError(f"{path}, {place}: not a Lhotse {kind}: {cause}") from error
    return records


def _items(path: Path) -> Iterator[tuple[str, Any]]:
    text = read_text(path)
    if text.lstrip().startswith("["):
        return ((f"item {number}", item) for number, item in enumerate(_parse_json(path, 1, text), 1))
    return ((f"line {number}", _parse_json(path, number, line)) for number, line in numbered_lines(text))


def _parse_json(path: Path, first_line: int, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise line_error(path, first_line + error.lineno - 1, f"not JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise line_error(path, first_line, f"not usable JSON: {error}") from error


def _recording(item: Any) -> LhotseRecording:
    sources = tuple(
        LhotseSource(_text(source["type"]), _channels(source["channels"]), _text(source["source"]))
        for source in item["sources"]
    )
    transforms = tuple(_text(transform["name"]) for transform in item.get("transforms") or ())
    return LhotseRecording(_text(item["id"]), sources, transforms)


def _supervision(item: Any, offset_s: float = 0.0) -> LhotseSupervision:
    start_s = offset_s + _seconds(item["start"])
    return LhotseSupervision(
        id=_text(item["id"]),
        recording=_text(item["recording_id"]),
        start_s=start_s,
        end_s=round(start_s + _seconds(item["duration"]), 9),
        channels=_channels(item.get("channel") or 0),
        text=None if item.get("text") is None else _text(item["text"]),
        speaker=None if item.get("speaker") is None else _text(item["speaker"]),
    )


def _cut(item: Any) -> tuple[LhotseRecording, list[LhotseSupervision]]:
    recording, offset_s = _recording(item["recording"]), _seconds(item["start"])
    return recording, [_supervision(each, offset_s) for each in item.get("supervisions", ())]


def _text(value: Any) -> str:
    if not isinstance(value, str | int):
        raise TypeError(f"expected text, found {excerpt(str(value))}")
    return str(value)


def _seconds(value: Any) -> float:
    if value is None or not math.isfinite(seconds := float(value)):
        raise ValueError(f"{json.dumps(value)} is not a time")
    return seconds


def _channels(value: Any) -> tuple[int, ...]:
    return tuple(map(int, value)) if isinstance(value, list) else (int(value),)
