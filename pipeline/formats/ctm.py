"""NIST CTM: one line of `recording channel start duration label [confidence]` per segment."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from pathlib import Path, PurePosixPath

from pipeline.formats.entries import MAX_BYTES, BadLineError, Entries, phone_segments
from pipeline.formats.text import excerpt, format_number, one_token, parse_number, read_text
from pipeline.segments import Annotation, Segment

# The bound on the repeat keeps the matcher's own memory small.
_LINES_OF_ONE_RECORDING = re.compile(r"^[^\S\n]*(?!;;|#\s)(\S+).*(?:\n\1[ \t].*){0,10000}", re.MULTILINE)


def read(path: Path) -> Mapping[str, list[Segment]]:
    """Segments in time order, by recording id. A bad line raises FormatError when its id is looked up."""
    text = read_text(path, max_bytes=MAX_BYTES)
    spans = defaultdict(list)
    for run in _LINES_OF_ONE_RECORDING.finditer(text):
        spans[run[1]].append(run.span())
    return Entries(path, text, dict(spans), _parse)


def _parse(lines: list[str]) -> list[Segment]:
    segments = []
    first_channel = None
    for index, line in enumerate(lines):
        try:
            _, channel, start, duration, label, *rest = line.split()
            start_s = parse_number(start)
            end_s = round(start_s + parse_number(duration), 9)
        except ValueError:
            cause = f"expected 'recording channel start duration label', found {excerpt(line)}"
            raise BadLineError(index, cause) from None
        first_channel = first_channel or channel
        if channel != first_channel:
            cause = f"one id has channels {first_channel} and {channel}; give each channel its own recording"
            raise BadLineError(index, cause)
        segments.append(Segment(start_s, end_s, label, _confidence(rest[0]) if rest else None))
    return sorted(segments, key=itemgetter(0))


def _confidence(column: str) -> float | None:
    try:
        return parse_number(column)
    except ValueError:  # `NA`, or a comment
        return None


def render(annotation: Annotation) -> str:
    """The phones of a recording, under its stem."""
    return render_many([annotation])


def render_many(annotations: Sequence[Annotation]) -> str:
    """Recordings that share a stem keep their folders, or a reader would merge them."""
    stems = [one_token(PurePosixPath(annotation.recording).name) for annotation in annotations]
    uses = Counter(stems)
    return "".join(
        _line(stem if uses[stem] == 1 else one_token(annotation.recording), segment)
        for stem, annotation in zip(stems, annotations, strict=True)
        for segment in phone_segments(annotation)
    )


def _line(recording: str, segment: Segment) -> str:
    start, duration = format_number(segment.start_s), format_number(segment.end_s - segment.start_s)
    confidence = "" if segment.confidence is None else f" {segment.confidence:.3f}"
    return f"{recording} 1 {start} {duration} {one_token(segment.label)}{confidence}\n"
