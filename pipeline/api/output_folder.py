"""A folder with output files per recording, which a repeated command completes."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pipeline.base.errors import SettingError
from pipeline.base.files import naming, scratch_beside, sweep, write_lock
from pipeline.base.messages import counted, some
from pipeline.base.segments import Segment, Tier
from pipeline.formats import ledger
from pipeline.formats.outputs import OUTPUT_FORMATS, OutputFormat

Format = TypeVar("Format")

_NARROWBAND_SHARE = 0.2
"""A dull microphone makes a few wide-band utterances seem narrow."""


def choose_format(name: str, formats: Mapping[str, Format]) -> Format:
    if name.lower() not in formats:
        raise SettingError(f"There is no output format {name!r}. There are: {', '.join(formats)}.")
    return formats[name.lower()]


def output_format(name: str) -> OutputFormat:
    return choose_format(name, OUTPUT_FORMATS)


def key_of(*ingredients: object) -> str:
    """A hash of what an output is made from. The ingredients' `repr` must say all about them."""
    return hashlib.sha256(ascii((_version(), ingredients)).encode()).hexdigest()[:32]


@cache
def _version() -> str | None:
    try:
        return metadata.version("phonepipe")
    except metadata.PackageNotFoundError:
        return None


def stamp(path: Path) -> tuple[str, int, int] | None:
    """The place, size and time of change of a file, which stand for its content without reading it."""
    try:
        status = path.stat()
    except OSError:
        return None
    return str(path.resolve()), status.st_size, status.st_mtime_ns


class OutputFolder:
    """Workers write to scratch files, and the command that holds the folder records them and puts them in place.

    Attributes:
        scratch: Where to write each file that is still to be made.
        notes: What the command found when it made each file that is up to date.
        kept: The files that the user has edited.
    """

    def __init__(self) -> None:
        self.scratch: dict[Path, Path] = {}
        self.notes: dict[Path, Any] = {}
        self.kept: list[Path] = []
        self._keys: Mapping[Path, str] = {}
        self._stamps: dict[Path, object] = {}

    def plan(
        self,
        keys: Mapping[Path, str],
        *,
        overwrite: bool,
        inputs: Iterable[Path],
        others: Mapping[Path, ledger.State],
    ) -> None:
        """Sort the wanted files into done, kept and to be made, or refuse. `others` are to be replaced as well."""
        to_make: dict[Path, ledger.State] = {}
        for path, key in keys.items():
            self._stamps[path] = stamp(path)
            state, written = ledger.status(path)
            if written.key == key:
                self.notes[path] = written.notes
            if state == "edited":
                self.kept.append(path)
            elif written.key != key:
                to_make[path] = state
        if len(self.kept) == len(keys) and (overwrite or not self.notes):
            ledger.refuse(dict.fromkeys(self.kept, "edited"), overwrite=overwrite)
        ledger.refuse({**to_make, **others}, overwrite=overwrite, inputs=inputs)
        for folder in {path.parent for path in keys}:
            sweep(folder)
        self._keys, self.scratch = keys, {path: scratch_beside(path) for path in to_make}

    def commit(self, path: Path, notes: Any) -> None:
        """Put a finished file in place, unless the user has saved something there since the command began."""
        scratch = self.scratch[path]
        if stamp(path) not in (None, self._stamps[path]):
            self.kept.append(path)
        elif scratch.exists():
            ledger.record(path, scratch, self._keys[path], notes)
            scratch.replace(path)
        else:
            path.unlink(missing_ok=True)
        self.notes[path] = notes

    def remarks(self) -> list[str]:
        lines = []
        if done := len(self.notes.keys() - self.scratch.keys() - set(self.kept)):
            lines.append(f"Already done: {counted(done, 'file')}.")
        if self.kept:
            lines.append(f"Kept, because they have been edited: {some(map(str, self.kept), len(self.kept))}.")
        return lines


@contextmanager
def output_folder(path: Path) -> Iterator[OutputFolder]:
    """Hold the folder against other commands, and leave no scratch file in it."""
    if path.is_file():
        raise SettingError(f"{path} is a file. Name a folder with -o.")
    folder = OutputFolder()
    with write_lock(path, inside=True):
        try:
            yield folder
        except OSError as error:
            meant = next((file for file, scratch in folder.scratch.items() if str(scratch) == error.filename), path)
            raise naming(error, meant) from None
        finally:
            for scratch in folder.scratch.values():
                with suppress(OSError):
                    scratch.unlink()


class SpeakerTurn(NamedTuple):
    """A speaker's stretch of a recording, with its segments by the name of their tier."""

    speaker: str | None
    start_s: float
    end_s: float
    segments: Mapping[str, Sequence[Segment]]


def speaker_tiers(turns: Iterable[SpeakerTurn]) -> list[Tier]:
    """A set of tiers per speaker, and one more wherever a speaker's own turns overlap. Turns come in time order."""
    lanes: list[list[SpeakerTurn]] = []
    for turn in turns:
        fitting = (lane for lane in lanes if lane[-1].speaker == turn.speaker and lane[-1].end_s <= turn.start_s)
        if lane := next(fitting, None):
            lane.append(turn)
        else:
            lanes.append([turn])
    return [
        Tier(name, [segment for turn in lane for segment in turn.segments[name]], lane[0].speaker)
        for lane in lanes
        for name in lane[0].segments
    ]


def narrowband_caveats(is_narrow: Mapping[str, bool]) -> list[str]:
    """What to say beside the results, given which recordings are narrow-band for a wide-band model."""
    narrow = [name for name in is_narrow if is_narrow[name]]
    if not narrow or len(narrow) < _NARROWBAND_SHARE * len(is_narrow):
        return []
    return [
        f"The speech seems narrow-band, as a telephone's or 8 kHz audio is, in {len(narrow):,} of "
        f"{counted(len(is_narrow), 'recording')} ({some(narrow, 3)}). The model has heard only wide-band speech, "
        "so expect many more errors."
    ]
