"""Telling the user what is going on: progress, remarks, and the wording of lists and counts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple


class Progress:
    """Receives the progress and remarks of a long call. This base class discards them; subclass it to show them.

    >>> class Printed(pipeline.Progress):
    ...     def advance(self, task, done, total, detail=""):
    ...         print(f"{task}: {done / total:.0%}")
    >>> Printed().advance("Scoring", 1, 4)
    Scoring: 25%
    """

    def advance(self, task: str, done: float, total: float, detail: str = "") -> None:
        """Report how far a task has come.

        Args:
            task: What is being done, such as `Scoring`.
            done: The units that are finished. The task is over when this equals `total`.
            total: The units in all.
            detail: A few words to show with it, such as the current loss.
        """

    def note(self, message: str) -> None:
        """Report a `message` that the user should know, and that does not stop the work."""


SILENT = Progress()


def some(names: Iterable[str], limit: int = 8) -> str:
    """List the first `limit` names for a message, and count the rest.

    >>> some("abcde", 2)
    'a, b and 3 more'
    """
    listed = list(names)
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in `1 file` and `1,200 files`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(hours: float) -> str:
    """A length of time for a message, in hours, minutes or seconds."""
    if hours >= 1:
        return f"{hours:,.2f} h"
    return f"{hours * 60:.1f} min" if hours * 60 >= 1 else f"{hours * 3600:.1f} s"


class LeftOut(NamedTuple):
    """Something that could not be used, and why. `item` names a file, with a line or time where that helps."""

    item: str
    reason: str


@dataclass
class Findings:
    """What a user should learn about their corpus.

    `passed_over` has the files that are unused on purpose, with the reason. A folder there stands for its unused files.
    `guesses` has the likeliest pronunciation of each of the `missing_words` that could be guessed.
    """

    notes: list[str] = field(default_factory=list)
    mended: Counter[str] = field(default_factory=Counter)
    left_out: list[LeftOut] = field(default_factory=list)
    missing_words: Counter[str] = field(default_factory=Counter)
    guesses: dict[str, str] = field(default_factory=dict)
    passed_over: dict[Path, str] = field(default_factory=dict)
    files: dict[Path, Literal["used", "passed over", "left out"]] = field(default_factory=dict)
