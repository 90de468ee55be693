"""NIST CTM: one line of `recording channel start duration label [confidence]` per segment."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path, PurePosixPath

from pipeline.base.segments import Annotation, Segment
from pipeline.base.text_files import excerpt, format_number, one_token, parse_number, read_text
from pipeline.formats.htk import MAX_BYTES, BadLineError, Entries, phone_segments, without_biphone_contexts
from pipeline.formats.marks import are_marked, marked_line

# The bound on the repeat keeps the matcher's own memory small.
_LINES_OF_ONE_RECORDING = re.compile(r"^[^\S\n]*(?!;;|#\s)(\S+).*(?:\n\1[ \t].*){0,10000}", re.MULTILINE)
_COMMENT_STARTS = (";;", "#")


def read(path: Path) -> Mapping[str, list[Segment]]:
    """Read the segments of each recording id, in time order. A bad line raises FormatError when its id is looked up.

    >>> _ = Path("a.ctm").write_text("anna 1 0.5 0.25 iy 0.9")
    >>> read(Path("a.ctm"))["anna"]
    [Segment(start_s=0.5, end_s=0.75, label='iy', confidence=0.9)]
    """
    text = read_text(path, max_bytes=MAX_BYTES)
    spans = defaultdict(list)
    for run in _LINES_OF_ONE_RECORDING.finditer(text):
        name = run[1].removeprefix("./")
        spans[name if name.startswith(_COMMENT_STARTS) else run[1]].append(run.span())
    return Entries(path, text, dict(spans), _parse)


def on_channel(entries: Mapping[str, list[Segment]], channel: int | None) -> Mapping[str, list[Segment]]:
    """Choose a channel, counted from 0, for those ids of a CTM that have several. They are `1`, `2` or `A`, `B`."""
    return replace(entries, parse=partial(_parse, wanted=channel)) if isinstance(entries, Entries) else entries


def is_model_labelled(entries: Mapping[str, list[Segment]], key: str) -> bool:
    """Tell whether each line of a recording in a CTM is as phonepipe wrote it."""
    return isinstance(entries, Entries) and are_marked(line.split()[2:] for line in entries.lines(key))


def render(annotation: Annotation) -> str:
    """Write the phones of a recording as CTM lines, under its stem."""
    return render_many([annotation])


def render_many(annotations: Sequence[Annotation]) -> str:
    """Write the phones of several recordings. Those that share a stem keep their folders, to stay apart."""
    stems = [one_token(PurePosixPath(annotation.recording).name) for annotation in annotations]
    uses = Counter(stems)
    return "".join(
        _line(stem if uses[stem] == 1 else one_token(annotation.recording), channel or annotation.channel or 1, segment)
        for stem, annotation in zip(stems, annotations, strict=True)
        for channel in sorted({tier.channel or 0 for tier in annotation.tiers})
        for segment in phone_segments(
            replace(annotation, tiers=[t for t in annotation.tiers if (t.channel or 0) == channel])
        )
    )


def _parse(lines: list[str], wanted: int | None = None) -> list[Segment]:
    by_channel: dict[str, list[Segment]] = defaultdict(list)
    last_index = 0
    for index, line in _first_alternatives(lines):
        try:
            _, channel, start, duration, label, *rest = line.split()
            start_s = parse_number(start)
            end_s = round(start_s + parse_number(duration), 9)
        except ValueError:
            cause = f"expected 'recording channel start duration label', found {excerpt(line)}"
            raise BadLineError(index, cause) from None
        last_index = last_index if channel in by_channel else index
        by_channel[channel].append(Segment(start_s, end_s, label, _confidence(rest[0]) if rest else None))
    names = list(by_channel)
    if len(names) > 1:
        listed = f"one id has channels {' and '.join(names)}"
        if wanted is None:
            raise BadLineError(last_index, f"{listed}; choose one with --channel, or in a manifest's channel column")
        if "0" in names or not (names := [name for name in names if name in (str(wanted + 1), chr(ord("A") + wanted))]):
            raise BadLineError(last_index, f"{listed}; channel {wanted + 1} is wanted, and they must count from 1 or A")
    segments = by_channel[names[0]] if names else []
    return without_biphone_contexts(sorted(segments, key=itemgetter(0)))


def _first_alternatives(lines: list[str]) -> Iterator[tuple[int, str]]:
    """The lines with their indices, keeping the first choice between each `<ALT_BEGIN>` and `<ALT_END>`."""
    opened_at: list[int] = []
    passed_over: set[int] = set()
    for index, line in enumerate(lines):
        fields = line.upper().split() if "*" in line or "<" in line else []
        mark = fields[4] if len(fields) > 4 else None
        if mark == "<ALT_BEGIN>":
            opened_at.append(index)
        elif opened_at and mark == "<ALT>":
            passed_over.add(opened_at[-1])
        elif opened_at and mark == "<ALT_END>":
            passed_over.discard(opened_at.pop())
        elif not passed_over and not (opened_at and mark == "@" and fields[2] == "*"):  # `@` is the empty choice.
            yield index, line
    if opened_at:
        raise BadLineError(opened_at[-1], "<ALT_BEGIN> has no <ALT_END>")


def _confidence(column: str) -> float | None:
    try:
        return parse_number(column)
    except ValueError:  # `NA`, or a comment
        return None


def _line(recording: str, channel: int, segment: Segment) -> str:
    if recording.startswith(_COMMENT_STARTS):
        recording = f"./{recording}"
    start, duration = format_number(segment.start_s), format_number(segment.end_s - segment.start_s)
    return f"{recording} {channel} {marked_line(start, duration, one_token(segment.label), segment.confidence)}\n"
