"""Which files may be replaced, and the ledger: the hidden list in each output folder of what phonepipe wrote.

A file that phonepipe wrote may be replaced while nobody has edited it. No other file may, and no input.
"""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pipeline.base.errors import FormatError, SettingError
from pipeline.base.files import LEDGER_FILE, encoded, is_occupied, whole_file, write_text
from pipeline.formats import textgrid

LEDGER_VERSION = 1

State = Literal["absent", "unedited", "edited", "foreign"]

_HEAD_BYTES = 1000
_REPORT_SIGNATURE = b'<meta name="generator" content="phonepipe">'
_TENSORS_SIGNATURE = b'{"__metadata__":{"phonepipe":'
_ONNX_SIGNATURE = b"\x12\x09phonepipe"
"""The producer's name, which follows the two bytes of the format's version."""


class Written(NamedTuple):
    """A line of a ledger. `key` stands for what the file was made from, and `notes` is what its command found.

    `tiers` and `phones` are a TextGrid's marks, which Praat drops on saving.
    """

    sha256: str
    key: str | None = None
    notes: Any = None
    tiers: str | None = None
    phones: str | None = None


class FileStatus(NamedTuple):
    """What is at a path, with the ledger's line for it: for an edited file, the last one."""

    state: State
    written: Written = Written("")


def status(path: Path, *, presumed: bool = False) -> FileStatus:
    """Tell whether `path` is absent, our own unedited or edited file, or foreign.

    With `presumed`, as in a run or store, a file that no ledger lists is ours.
    """
    if not os.path.lexists(path):
        return FileStatus("absent")
    if not path.is_file():
        return FileStatus("foreign")
    if lines := _lines(path):
        digest = _sha256(path)
        same = next((line for line in reversed(lines) if line.sha256 == digest), None)
        return FileStatus("unedited", same) if same else FileStatus("edited", lines[-1])
    return FileStatus("unedited" if presumed else _state_by_content(path))


def is_unedited(path: Path) -> bool:
    """Whether phonepipe wrote this file and nobody has changed it since."""
    return status(path).state == "unedited"


def is_own_guess(path: Path) -> bool:
    """Whether a label file holds what a model wrote, uncorrected. Saving a TextGrid again is no correction."""
    if not _is_textgrid(path):
        return bool(_lines(path)) and is_unedited(path)
    known = {textgrid.mark(path), *(line.tiers for line in _lines(path))} - {None}
    return bool(known) and _tiers_digest(path) in known


def has_own_phones(path: Path) -> bool:
    """Whether the phones of a TextGrid are what a model wrote, whatever has been done to its other tiers."""
    if not _is_textgrid(path):
        return False
    known = {textgrid.mark(path, phones=True), *(line.phones for line in _lines(path))} - {None}
    return bool(known) and _tiers_digest(path, phones=True) in known


def require_replaceable(
    paths: Iterable[Path], *, overwrite: bool, inputs: Iterable[Path] = (), presumed: bool = False
) -> None:
    """Refuse, before any work, unless every path is free or, with `overwrite`, holds our own unedited file."""
    refuse({path: status(path, presumed=presumed).state for path in paths}, overwrite=overwrite, inputs=inputs)


def require_report_place(path: Path, overwrite: bool) -> None:
    """Refuse a path that a report may not take. An earlier, unedited report is replaced unasked."""
    require_no_model(path)
    require_replaceable([path], overwrite=overwrite or _kind(path) == "report")


def require_no_model(path: Path) -> None:
    """Refuse a path that holds a model, which only another model may replace."""
    if _kind(path) == "model":
        raise SettingError(f"{path} is a model, which this output never replaces. Name another file.")


def refuse(states: dict[Path, State], *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Raise for the files that may not be replaced. `--overwrite` is named only where it would help."""
    taken = {path: state for path, state in states.items() if state != "absent"}
    read = {_identity(path) for path in set(inputs)} - {None} if taken else set()
    elsewhere = "Move it away, or name another place for the output."
    _raise([path for path in taken if _identity(path) in read], "is an input of this command", "Name another place.")
    _raise([path for path in taken if path.is_dir()], "is a folder", "Name a file for the output.")
    for state, cause in (("foreign", "is not on record as phonepipe's own"), ("edited", "has been edited")):
        _raise([path for path in taken if taken[path] == state], f"{cause}, so it is never replaced", elsewhere)
    if not overwrite:
        _raise(list(taken), "is an earlier result that would be overwritten", "Name another place, or add --overwrite.")


def record(path: Path, content: Path, key: str | None = None, notes: Any = None) -> None:
    """Enter the file `content` in the ledger as `path`.

    Call this before moving it there, so that a killed command leaves no unlisted file.
    """
    marks = (textgrid.mark(content), textgrid.mark(content, phones=True)) if _is_textgrid(path) else (None, None)
    written = Written(_sha256(content), key, notes, *marks)
    line = {"version": LEDGER_VERSION, "file": path.name} | {k: v for k, v in written._asdict().items() if v}
    with path.with_name(LEDGER_FILE).open("ab", buffering=0) as ledger:
        ledger.write(f"\n{json.dumps(line)}".encode())  # The line before may have been cut short.


@contextmanager
def recorded_file(path: Path) -> Iterator[Path]:
    """Write as `whole_file` does, and enter the file in the ledger. The caller asks first if it may be replaced."""
    with whole_file(path) as scratch:
        yield scratch
        record(path, scratch)


def write_recorded(path: Path, text: str) -> None:
    """Write `text` to `path`, whole and entered in the ledger."""
    with recorded_file(path) as scratch, scratch.open("wb") as file:
        file.write(encoded(text))


def update(path: Path, text: str | None, *, presumed: bool = False) -> bool:
    """Write a file that follows from others, such as a list, or for None remove it.

    Returns:
        False if an edited or foreign file is there, which is then left as it is.
    """
    state = status(path, presumed=presumed).state
    if state in ("edited", "foreign"):
        return False
    if text is None:
        path.unlink(missing_ok=True)
    elif state == "absent" or not _lines(path) or path.read_bytes() != encoded(text):
        write_recorded(path, text)
    return True


class FolderMark(NamedTuple):
    """The JSON file that marks a folder as a run or a study (its `kind`), and gives its format version."""

    path: Path
    kind: str
    version: int

    def read(self) -> dict[str, Any]:
        """Read the description, which is empty for an absent or empty folder. A foreign folder is refused."""
        folder = self.path.parent
        if not self.path.is_file():
            if is_occupied(folder):
                raise SettingError(
                    f"{folder} exists and is not a phonepipe {self.kind}. Name a new or empty folder with -o."
                )
            return {}
        try:
            description = dict(json.loads(self.path.read_bytes()))
            is_newer = description["version"] > self.version
        except KeyError, TypeError, ValueError:
            raise SettingError(f"{self.path} is not phonepipe's. Name another folder with -o.") from None
        if is_newer:
            raise SettingError(f"{folder} is the {self.kind} of a newer phonepipe. Upgrade phonepipe.")
        return description

    def write(self, description: dict[str, Any]) -> None:
        write_text(self.path, json.dumps({"version": self.version, **description}, indent=2) + "\n")


def _raise(paths: Sequence[Path], cause: str, advice: str) -> None:
    if paths:
        more = f" The same holds for {len(paths) - 1:,} more." if len(paths) > 1 else ""
        raise SettingError(f"{paths[0]} {cause}. {advice}{more}")


def _lines(path: Path) -> Sequence[Written]:
    """The ledger's lines for `path`, oldest first."""
    ledger = path.parent / LEDGER_FILE
    try:
        stat = ledger.stat()
        return _read(ledger.absolute(), stat.st_size, stat.st_mtime_ns).get(path.name, ())
    except OSError:
        return ()


@lru_cache(maxsize=64)
def _read(ledger: Path, _size: int, _changed: int) -> dict[str, list[Written]]:
    """Parse a ledger, by file name. Lines that are damaged, or of a newer version, are skipped."""
    by_name = defaultdict(list)
    for text in ledger.read_bytes().splitlines():
        with suppress(KeyError, TypeError, ValueError):
            line = json.loads(text)
            if line["version"] <= LEDGER_VERSION:
                by_name[line["file"]].append(Written(line["sha256"], *map(line.get, Written._fields[1:])))
    return by_name


def _state_by_content(path: Path) -> State:
    """The state of a file that no ledger lists, from the mark or signature in it."""
    if _is_textgrid(path):
        if not (mark := textgrid.mark(path)):
            return "foreign"
        return "unedited" if mark == _tiers_digest(path, points=True) else "edited"
    return "unedited" if _kind(path) else "foreign"


def _kind(path: Path) -> Literal["report", "model", "onnx"] | None:
    """Which of our files this is, for those whose first bytes prove it."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(_TENSORS_SIGNATURE, 8):
        return "model"
    if head.startswith(_ONNX_SIGNATURE, 2):
        return "onnx"
    return "report" if _REPORT_SIGNATURE in head else None


def _is_textgrid(path: Path) -> bool:
    return path.suffix.lower() == ".textgrid"


def _tiers_digest(path: Path, *, points: bool = False, phones: bool = False) -> str:
    try:
        return textgrid.digest(path, points=points, phones=phones)
    except FormatError:
        return ""


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _identity(path: Path) -> tuple[int, int] | None:
    """A key that is the same for every name of a file, through links and on disks that ignore case."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_dev, stat.st_ino
