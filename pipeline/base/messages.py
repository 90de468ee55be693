"""Telling the user what is going on: progress, remarks, and the wording of lists and counts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple


class Progress:
    """Receives progress and remarks. This base class discards them; subclass it to show them."""

    def advance(self, task: str, done: float, total: float, detail: str = "") -> None:
        """`done` of `total` units of `task` are finished. The task is over when they are equal."""

    def note(self, message: str) -> None:
        """Something that the user should know, and that does not stop the work."""


SILENT = Progress()


def some(names: Iterable[str], limit: int = 8) -> str:
    """`a, b and 3 more`."""
    listed = list(names)
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(hours: float) -> str:
    if hours >= 1:
        return f"{hours:,.2f} h"
    return f"{hours * 60:.1f} min" if hours * 60 >= 1 else f"{hours * 3600:.1f} s"


class LeftOut(NamedTuple):
    """`item` names a file, with a line or time where that helps."""

    item: str
    reason: str


@dataclass
class Findings:
    """What a user should learn about their corpus.

    `passed_over` has the files that are unused on purpose, with the reason. A folder there stands for its unused files.
    """

    notes: list[str] = field(default_factory=list)
    mended: Counter[str] = field(default_factory=Counter)
    left_out: list[LeftOut] = field(default_factory=list)
    missing_words: Counter[str] = field(default_factory=Counter)
    passed_over: dict[Path, str] = field(default_factory=dict)
    files: dict[Path, Literal["used", "passed over", "left out"]] = field(default_factory=dict)
