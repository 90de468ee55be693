"""Praat TextGrids in the long and the short text form."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.base.errors import FormatError
from pipeline.base.segments import Annotation, Segment, Tier
from pipeline.base.text_files import excerpt, format_number, line_error, parse_number, read_text

# Both forms are the same run of texts, flags and numbers. Praat treats all else as comment.
_TOKEN = re.compile(
    r"""
    "(?P<text>[^"]*(?:""[^"]*)*)"
    | <(?P<flag>exists|absent)>
    | (?<![^\s=])(?P<number>[-+.\d][^\s"!]*)
    | \[[ \d]*\] | !.*
    """,
    re.VERBOSE,
)
_MARK = "! phonepipe model-labelled "
_MARK_WITHIN_BYTES = 1000


def read(path: Path) -> Annotation:
    """Read the interval tiers in file order, with empty intervals and repeated names kept.

    >>> annotation = Annotation("a", 1.0, [Tier("phones", [Segment(0.25, 1.0, "iy")])])
    >>> _ = Path("a.TextGrid").write_text(render(annotation))
    >>> [segment[:3] for segment in read(Path("a.TextGrid")).tiers[0].segments]
    [(0.0, 0.25, ''), (0.25, 1.0, 'iy')]
    """
    duration_s, tiers = _parse(path)
    return Annotation(path.stem, duration_s, [tier for tier in tiers if not tier.is_points])


def with_tiers_of(path: Path, annotation: Annotation) -> Annotation:
    """Add the tiers of a TextGrid, point tiers too, after those of an annotation, as they are and in their order.

    Only tiers of words and phones that the annotation renews are dropped.

    >>> theirs = [Tier("words", []), Tier("tones", [Segment(0.5, 0.5, "H*")], is_points=True)]
    >>> _ = Path("a.TextGrid").write_text(render(Annotation("a", 1.0, theirs)))
    >>> ours = Annotation("a", 1.0, [Tier("words", []), Tier("phones", [])])
    >>> [tier.name for tier in with_tiers_of(Path("a.TextGrid"), ours).tiers]
    ['words', 'phones', 'tones']
    """
    _, theirs = _parse(path)
    ours = list(annotation.tiers)
    # A lone speaker's `Ann - words` is renewed under that name, and not left beside new `words`.
    speakers = {tier.name.removesuffix(" - words") for tier in theirs if tier.name.endswith(" - words")}
    if len(speakers) == 1 and not any(tier.speaker for tier in ours) and all(tier.name != "words" for tier in theirs):
        ours = [replace(tier, speaker=min(speakers)) for tier in ours]
    renewed = set(map(tier_name, ours))
    return replace(annotation, tiers=[*ours, *(tier for tier in theirs if tier.is_points or tier.name not in renewed)])


def render(annotation: Annotation, *, marked: bool = False) -> str:
    """Write a TextGrid in the long form, with gaps filled by empty intervals.

    A model's output is `marked` by a comment that stays with every copy: digests of all tiers and of the phones.
    """
    ends_s = (segment.end_s for tier in annotation.tiers for segment in tier.segments)
    duration_s = max([annotation.duration_s, *ends_s])
    tiers = [
        tier if tier.is_points else Tier(tier_name(tier), _without_gaps(tier.segments, duration_s))
        for tier in annotation.tiers
    ]
    lines = [
        'File type = "ooTextFile"',
        'Object class = "TextGrid"',
        "",
        "xmin = 0",
        f"xmax = {format_number(duration_s)}",
        "tiers? <exists>",
        f"size = {len(annotation.tiers)}",
        f"item []: {_MARK}{_digest(tiers)} {_digest(_phone_tiers(tiers))}" if marked else "item []:",
    ]
    for number, tier in enumerate(tiers, 1):
        lines += _tier_lines(number, tier, duration_s)
    return "\n".join(lines) + "\n"


def tier_name(tier: Tier) -> str:
    """A tier's name in a TextGrid. A speaker's own `words` and `phones` are named as in `Ana - phones`."""
    return f"{tier.speaker} - {tier.name}" if tier.speaker and tier.name in ("words", "phones") else tier.name


def mark(path: Path, *, phones: bool = False) -> str | None:
    """The digest with which a model's output was marked when it was written: of all tiers, or of its `phones`."""
    try:
        with path.open("rb") as file:
            match = re.search(f"{_MARK}([a-p]+) ?([a-p]*)".encode(), file.read(_MARK_WITHIN_BYTES))
    except OSError:
        return None
    return (match[2 if phones else 1].decode() or None) if match else None


def digest(path: Path, *, points: bool = False, phones: bool = False) -> str:
    """A digest of the tiers as they are now, in whichever form they were saved.

    Point tiers count with `points`. With `phones`, only the tiers of phones count.
    """
    _, tiers = _parse(path)
    return _digest(_phone_tiers(tiers) if phones else tiers, points=points)


def _phone_tiers(tiers: Sequence[Tier]) -> list[Tier]:
    return [tier for tier in tiers if tier.name.rpartition(" - ")[2] == "phones"]


class _Scanner:
    """Takes the tokens of a TextGrid in turn, and names the line of one that is not as expected."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = read_text(path)
        self._matches = (match for match in _TOKEN.finditer(self._text) if match.lastgroup)
        self._position = 0

    def error(self, cause: str) -> FormatError:
        return line_error(self._path, self._text.count("\n", 0, self._position) + 1, cause)

    def take(self, kind: str, meaning: str) -> str:
        if (match := next(self._matches, None)) is None:
            raise self.error(f"expected {meaning}, but the file ends")
        self._position = match.start()
        if match.lastgroup != kind:
            raise self.error(f"expected {meaning}, found {excerpt(match[0])}")
        return match[kind]

    def text(self, meaning: str) -> str:
        return self.take("text", meaning).replace('""', '"')

    def number(self, meaning: str) -> float:
        token = self.take("number", meaning)
        try:
            return parse_number(token)
        except ValueError:
            raise self.error(f"expected {meaning}, found {excerpt(token)}") from None

    def span(self) -> tuple[float, float]:
        return self.number("a start time"), self.number("an end time")

    def finish(self) -> None:
        if match := next(self._matches, None):
            self._position = match.start()
            raise self.error("there are more tiers or intervals than the file declares")


def _digest(tiers: Sequence[Tier], *, points: bool = False) -> str:
    """A digest of the tiers, only in letters, since some readers take any digits in a TextGrid for a number."""
    content = [
        None
        if tier.is_points
        else (tier.name, [(f"{s.start_s:z.9f}", f"{s.end_s:z.9f}", s.label.split()) for s in tier.segments])
        for tier in tiers
        if points or not tier.is_points
    ]
    hexadecimal = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]
    return hexadecimal.translate(str.maketrans("0123456789", "ghijklmnop"))


def _parse(path: Path) -> tuple[float, list[Tier]]:
    """The duration and all the tiers."""
    tokens = _Scanner(path)
    heading = "the heading of a TextGrid"
    if not tokens.text(heading).startswith("ooTextFile") or tokens.text(heading) != "TextGrid":
        raise tokens.error("not a TextGrid as Praat writes with 'Save as text file'")
    _, duration_s = tokens.span()
    has_tiers = tokens.take("flag", "<exists>") == "exists"
    tiers = [_read_tier(tokens) for _ in range(int(tokens.number("the tier count")) if has_tiers else 0)]
    tokens.finish()
    return duration_s, tiers


def _read_tier(tokens: _Scanner) -> Tier:
    kind = tokens.text("a tier's class")
    if kind not in ("IntervalTier", "TextTier"):
        raise tokens.error(f"expected IntervalTier or TextTier, found {excerpt(kind)}")
    name = tokens.text("a tier's name")
    tokens.span()
    items = range(int(tokens.number("the tier's size")))
    if kind == "IntervalTier":
        return Tier(name, [Segment(*tokens.span(), tokens.text("a label")) for _ in items])
    points = [(tokens.number("a point's time"), tokens.text("a point's label")) for _ in items]
    return Tier(name, [Segment(time_s, time_s, label) for time_s, label in points], is_points=True)


def _tier_lines(number: int, tier: Tier, duration_s: float) -> Iterator[str]:
    name, intervals = tier.name, tier.segments
    yield f"    item [{number}]:"
    yield f"        class = {_quote('TextTier' if tier.is_points else 'IntervalTier')}"
    yield f"        name = {_quote(name)}"
    yield "        xmin = 0"
    yield f"        xmax = {format_number(duration_s)}"
    if tier.is_points:
        yield f"        points: size = {len(intervals)}"
        for index, point in enumerate(intervals, 1):
            yield f"        points [{index}]:"
            yield f"            number = {format_number(point.start_s)}"
            yield f"            mark = {_quote(point.label)}"
        return
    yield f"        intervals: size = {len(intervals)}"
    for index, interval in enumerate(intervals, 1):
        yield f"        intervals [{index}]:"
        yield f"            xmin = {format_number(interval.start_s)}"
        yield f"            xmax = {format_number(interval.end_s)}"
        yield f"            text = {_quote(interval.label)}"


def _without_gaps(segments: Sequence[Segment], duration_s: float) -> list[Segment]:
    """Intervals of positive length that tile the tier exactly at the precision written, as Praat needs."""
    intervals = []
    reached_s = 0.0
    for segment in [*segments, Segment(duration_s, duration_s, "")]:
        for end_s, label in ((round(segment.start_s, 9), ""), (round(segment.end_s, 9), segment.label)):
            if end_s > reached_s:
                intervals.append(Segment(reached_s, end_s, label))
                reached_s = end_s
    return intervals


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
