"""Label files that hold many recordings, parsed one recording at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.base.segments import Annotation, Segment
from pipeline.base.text_files import line_error

MAX_BYTES = 8 << 30
"""State labels for 1000 hours take about 3 GB."""


class BadLineError(Exception):
    """A parser refuses the line at `index` of those that it was given."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


@dataclass(frozen=True, eq=False)
class Entries(Mapping[str, list[Segment]]):
    """Segments by recording. Each look-up parses anew, and raises FormatError if that entry is bad."""

    path: Path
    text: str = field(repr=False)
    spans: Mapping[str, Sequence[tuple[int, int]]] = field(repr=False)
    parse: Callable[[list[str]], list[Segment]]

    def __getitem__(self, key: str) -> list[Segment]:
        spans = self.spans[key]
        try:
            return self.parse([line for start, end in spans for line in self.text[start:end].split("\n")])
        except BadLineError as error:
            raise line_error(self.path, self._line_number(spans, error.index), error) from error

    def __contains__(self, key: object) -> bool:
        return key in self.spans

    def __iter__(self) -> Iterator[str]:
        return iter(self.spans)

    def __len__(self) -> int:
        return len(self.spans)

    def _line_number(self, spans: Sequence[tuple[int, int]], index: int) -> int:
        for start, end in spans:
            line_count = self.text.count("\n", start, end) + 1
            if index < line_count:
                break
            index -= line_count
        return self.text.count("\n", 0, start) + 1 + index


def phone_segments(annotation: Annotation) -> list[Segment]:
    """The labelled segments of all tiers named `phones`, in time order."""
    segments = (segment for tier in annotation.tiers if tier.name == "phones" for segment in tier.segments)
    return sorted((segment for segment in segments if segment.label.strip()), key=lambda s: s.start_s)
