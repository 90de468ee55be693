"""A folder with output files per recording, which a repeated command completes."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from pipeline.base.errors import SettingError
from pipeline.base.files import naming, scratch_beside, sweep, write_lock
from pipeline.base.messages import counted, some
from pipeline.base.segments import Annotation, Segment, Tier
from pipeline.corpus.records import Utterance
from pipeline.formats import ledger

Turn = tuple[Utterance, Mapping[str, Sequence[Segment]]]
"""An utterance, with its segments by the name of their tier."""

_NARROWBAND_SHARE = 0.2
"""A dull microphone makes a few wide-band utterances seem narrow."""


def choose_format[Format](name: str, formats: Mapping[str, Format]) -> Format:
    """Look a format up by its name, in any case."""
    if name.lower() not in formats:
        raise SettingError(f"There is no output format {name!r}. There are: {', '.join(formats)}.")
    return formats[name.lower()]


def key_of(*ingredients: object) -> str:
    """Hash what an output is made from. The ingredients' `repr` must say all about them."""
    return hashlib.sha256(ascii((_version(), ingredients)).encode()).hexdigest()[:32]


@cache
def _version() -> str | None:
    try:
        return metadata.version("phonepipe")
    except metadata.PackageNotFoundError:
        return None


def stamp(path: Path) -> tuple[str, int, int] | None:
    """Return the place, size and time of change of a file, which stand for its content without reading it."""
    try:
        status = path.stat()
    except OSError:
        return None
    return str(path.resolve()), status.st_size, status.st_mtime_ns


class OutputFolder:
    """Keeps track of a command's output files.

    Workers write to scratch files, and the command that holds the folder records them and puts them in place.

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
        """Describe the files that were done already or kept."""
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


def annotation_of(name: str, turns: Sequence[Turn]) -> Annotation:
    """Join the utterances of one recording, which come in time order, into its tiers.

    There is a set of tiers per speaker, in the order of the user's tiers, and one more wherever a speaker's own
    utterances overlap.
    """
    has_several = len({utterance.tier or utterance.speaker for utterance, _ in turns}) > 1
    lanes: list[tuple[str | None, list[Turn]]] = []
    for utterance, segments in turns:
        speaker = utterance.tier or (utterance.speaker if has_several else None)
        free = (lane for own, lane in lanes if own == speaker and lane[-1][0].end_s <= utterance.start_s)
        if lane := next(free, None):
            lane.append((utterance, segments))
        else:
            lanes.append((speaker, [(utterance, segments)]))

    def channel_of(utterance: Utterance) -> int | None:
        return None if utterance.recording.channel is None else utterance.recording.channel + 1

    tiers = [
        Tier(tier, [segment for _, segments in lane for segment in segments[tier]], speaker, channel_of(lane[0][0]))
        for speaker, lane in sorted(lanes, key=lambda pair: pair[1][0][0].tier_number)
        for tier in lane[0][1]
    ]
    last = turns[-1][0]
    stated_s = min(utterance.recording.duration_s for utterance, _ in turns)
    channel = channel_of(last) if len({tier.channel for tier in tiers}) == 1 else None
    return Annotation(name, last.end_s if math.isinf(stated_s) else stated_s, tiers, channel)


def narrowband_caveats(is_narrow: Mapping[str, bool]) -> list[str]:
    """Word the warning for recordings that are narrow-band for a wide-band model, if enough of them are."""
    narrow = [name for name in is_narrow if is_narrow[name]]
    if not narrow or len(narrow) < _NARROWBAND_SHARE * len(is_narrow):
        return []
    return [
        f"The speech seems narrow-band, as a telephone's or 8 kHz audio is, in {len(narrow):,} of "
        f"{counted(len(is_narrow), 'recording')} ({some(narrow, 3)}). The model has heard only wide-band speech, "
        "so expect many more errors."
    ]
