"""Lhotse manifests of recordings, supervisions and cuts, as JSON or JSON Lines."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.base.errors import FormatError
from pipeline.base.segments import Segment
from pipeline.base.text_files import excerpt, line_error, numbered_lines, read_text
from pipeline.formats import kaldi
from pipeline.formats.table import column_name

OnFault = Callable[[str, str], None]
"""Is given the place and the cause of each record that cannot be used."""

_PHONE_ALIGNMENTS = ("phone", "phones", "phoneme", "phonemes")
_SLACK_S = 0.03


class LhotseSource(NamedTuple):
    """One audio source of a recording.

    `source` is a path if `type` is `file`. `channels` numbers the file's channels within the recording.
    """

    type: str
    channels: tuple[int, ...]
    source: str


class LhotseRecording(NamedTuple):
    """A recording and its sources. `transforms` names what Lhotse would do on loading it, such as `Speed`."""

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
    """An utterance of a recording, with its text, speaker and phones.

    Times count from the start of the recording. `phones` is None if its alignment does not fit it.
    """

    id: str
    recording: str
    start_s: float
    end_s: float
    channels: tuple[int, ...]
    text: str | None
    speaker: str | None
    phones: tuple[Segment, ...] | None = ()
    attributes: tuple[tuple[str, str], ...] = ()


def read_recordings(path: Path, on_fault: OnFault | None = None) -> list[LhotseRecording]:
    """Read a manifest of recordings. Without `on_fault`, a bad record raises FormatError."""
    return _read(path, "recording", _recording, on_fault)


def read_supervisions(path: Path, on_fault: OnFault | None = None) -> list[LhotseSupervision]:
    """Read a manifest of supervisions. Without `on_fault`, a bad record raises FormatError."""
    return _read(path, "supervision", _supervision, on_fault)


def read_cuts(path: Path, on_fault: OnFault | None = None) -> tuple[list[LhotseRecording], list[LhotseSupervision]]:
    """Read the recordings and supervisions in a manifest of cuts. A mixed or padded cut is a fault."""
    cuts = _read(path, "cut of one recording", _cut, on_fault)
    recordings = {recording.id: recording for recording, _ in cuts}
    # A supervision that crosses the edge of a cut is listed in both cuts.
    supervisions = {(each.recording, each.id): each for _, listed in cuts for each in listed}
    return list(recordings.values()), list(supervisions.values())


def _read[Record](path: Path, kind: str, build: Callable[[Any], Record], on_fault: OnFault | None) -> list[Record]:
    text = read_text(path)
    is_list = text.lstrip().startswith("[")
    records = []
    for number, item in enumerate(_parse_list(path, text), 1) if is_list else numbered_lines(text):
        try:
            records.append(build(item if is_list else json.loads(item)))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            place = f"{path}, {'item' if is_list else 'line'} {number}"
            cause = f"not a Lhotse {kind}: {f'{error} is missing' if isinstance(error, KeyError) else error}"
            if isinstance(error, json.JSONDecodeError):
                cause = f"not JSON: {error.msg}"
            if on_fault is None:
                raise FormatError(f"{place}: {cause}") from error
            on_fault(place, cause)
    return records


def _parse_list(path: Path, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise line_error(path, error.lineno, f"not JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise line_error(path, 1, f"not usable JSON: {error}") from error


def _recording(item: Any) -> LhotseRecording:
    sources = tuple(
        LhotseSource(_text(source["type"]), _channels(source["channels"]), _text(source["source"]))
        for source in item["sources"]
    )
    transforms = tuple(_text(transform["name"]) for transform in item.get("transforms") or ())
    return LhotseRecording(_text(item["id"]), sources, transforms)


def _supervision(item: Any, offset_s: float = 0.0, *, is_excerpt: bool = False) -> LhotseSupervision:
    start_s = offset_s + _seconds(item["start"])
    end_s = round(start_s + _seconds(item["duration"]), 9)
    return LhotseSupervision(
        id=_text(item["id"]),
        recording=_text(item["recording_id"]),
        start_s=start_s,
        end_s=end_s,
        channels=_channels(item.get("channel") or 0),
        text=None if item.get("text") is None else _text(item["text"]),
        speaker=None if item.get("speaker") is None else _text(item["speaker"]),
        phones=_placed(_phones(item.get("alignment") or {}), start_s, end_s, is_excerpt),
        attributes=_attributes(item),
    )


def _attributes(item: Any) -> tuple[tuple[str, str], ...]:
    """A supervision's gender and language, and those of its custom fields that are one text or number."""
    fields = {name: item.get(name) for name in ("gender", "language")} | (item.get("custom") or {})
    plain = ((name, str(value).strip()) for name, value in fields.items() if isinstance(value, str | int | float))
    return tuple((column_name(name), value) for name, value in plain if value)


def _phones(alignments: Any) -> list[Segment]:
    items = next((alignments[name] for name in _PHONE_ALIGNMENTS if name in alignments), ())
    # Before Lhotse 1.8, each item was an object.
    rows = ((item["symbol"], item["start"], item["duration"]) if isinstance(item, dict) else item for item in items)
    return sorted(
        Segment(_seconds(start), round(_seconds(start) + _seconds(duration), 9), _text(symbol))
        for symbol, start, duration, *_ in rows
    )


def _placed(phones: list[Segment], start_s: float, end_s: float, is_excerpt: bool) -> tuple[Segment, ...] | None:
    """An alignment in the time of its supervision, or None if its place is in doubt.

    Lhotse counts alignments from the start of the original recording, and does not move them when it saves an
    excerpt. They can then be placed only if they start with the supervision or are as long as it is.
    """
    if not phones:
        return ()
    lead_s, tail_s = phones[0].start_s - start_s, end_s - phones[-1].end_s
    if min(lead_s, tail_s) >= -_SLACK_S and (not is_excerpt or abs(lead_s) < 1e-3):
        return tuple(phones)
    if abs(lead_s + tail_s) <= _SLACK_S:
        return tuple(Segment(round(a - lead_s, 9), round(b - lead_s, 9), label) for a, b, label, _ in phones)
    return None


def _cut(item: Any) -> tuple[LhotseRecording, list[LhotseSupervision]]:
    if "tracks" in item or item.get("type") == "PaddingCut":
        raise ValueError(f"cut {item.get('id')} is mixed or padded; save it with save_audios, or leave it unpadded")
    recording, offset_s = _recording(item["recording"]), _seconds(item["start"])
    supervisions = []
    for each in item.get("supervisions", ()):
        # `save_audios` gives a cut a new recording, but its supervisions still name the old one and its channels.
        is_excerpt = _text(each["recording_id"]) != recording.id
        supervision = _supervision(each, offset_s, is_excerpt=is_excerpt)
        channels = {channel for source in recording.sources for channel in source.channels}
        if not channels.issuperset(supervision.channels):
            supervision = supervision._replace(channels=_channels(item.get("channel") or 0))
        supervisions.append(supervision._replace(recording=recording.id))
    return recording, supervisions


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
