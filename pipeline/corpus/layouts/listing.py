"""What a layout is given, and what it gives back."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from unicodedata import normalize

from pipeline.audio import AUDIO_SUFFIXES, find_audio
from pipeline.base.errors import CorpusError, FormatError
from pipeline.base.files import files_under
from pipeline.base.messages import Findings, LeftOut
from pipeline.base.segments import Segment
from pipeline.corpus.paths import absolute, name_within, prefer_splits
from pipeline.corpus.records import Split

COPY = "taken for a copy of the recording with the same stem"
NOT_IN_A_SPLIT = "in a list that is not named for a split, beside lists that are"
_AUDIO_FOLDERS = ("clips", "wavs", "wav", "audio", "audios")


@dataclass(frozen=True)
class Entry:
    """A recording, or a stretch of one, with what its layout says about it.

    The ids are a manifest's own, by which label files may call the utterance or its recording.
    `line` says where a manifest lists the entry. An `end_s` of None is the end of the recording.
    `phones` are phone times that the manifest itself gives, counted from the recording's start.
    """

    name: str
    recording: str
    audio: Path
    channel: int | None = None
    start_s: float = 0.0
    end_s: float | None = None
    text: str | None = None
    speaker: str | None = None
    split: Split | None = None
    utterance_id: str | None = None
    recording_id: str | None = None
    line: str | None = None
    phones: tuple[Segment, ...] = ()

    @property
    def item(self) -> str:
        return self.line or str(self.audio)


class Listing(NamedTuple):
    """`layout` and `speakers_from` complete the sentences `Layout: ...` and `Speakers from ...`."""

    layout: str
    speakers_from: str
    entries: list[Entry]


@dataclass(frozen=True)
class Place:
    """The absolute path that the user named: a folder or a single file."""

    path: Path
    findings: Findings = field(default_factory=Findings)

    @cached_property
    def root(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def files(self) -> list[Path]:
        return files_under(self.path) if self.path.is_dir() else [self.path]

    @cached_property
    def audio(self) -> dict[str, Path]:
        """Recordings by name. Of `x.wav` and `x.mp3`, the lossless one is taken."""
        if not self.path.is_dir():
            return {self.path.stem: self.path} if self.path.suffix.lower() in AUDIO_SUFFIXES else {}
        by_name: dict[str, Path] = {}
        for file in sorted(find_audio(self.path), key=lambda f: f.suffix.lower() not in (".wav", ".flac")):
            if by_name.setdefault(name_within(self.root, file), file) != file:
                self.pass_over([file], COPY)
        return dict(sorted(by_name.items()))

    def leave_out(self, item: str, reason: object) -> None:
        self.findings.left_out.append(LeftOut(item, str(reason)))

    def pass_over(self, paths: Iterable[Path], reason: str) -> None:
        self.findings.passed_over.update(dict.fromkeys(paths, reason))

    def entries_of(self, manifests: Sequence[Path], read: "Callable[[Place, Path], Iterable[Entry]]") -> list[Entry]:
        """The entries of the manifests that are named for splits, or of all if none is. The rest is passed over."""
        preferred = prefer_splits(self.root, manifests)
        entries = [entry for manifest in preferred for entry in read(self, manifest)]
        self.pass_over_lists([manifest for manifest in manifests if manifest not in preferred], read, entries)
        return entries

    def pass_over_lists(
        self, manifests: Sequence[Path], read: "Callable[[Place, Path], Iterable[Entry]]", used: Iterable[Entry]
    ) -> None:
        """Pass over manifests, and the recordings in the corpus folder that only they list."""
        self.pass_over(manifests, NOT_IN_A_SPLIT)
        if not manifests:
            return
        unused = {file for file in self.files if file.suffix.lower() in AUDIO_SUFFIXES} - {e.audio for e in used}
        for manifest in manifests if unused else ():
            with suppress(CorpusError, FormatError):  # The faults of an unused list do not matter.
                self.pass_over(unused & {entry.audio for entry in read(Place(self.path), manifest)}, NOT_IN_A_SPLIT)

    def locate(self, written: str, manifest: Path, folders: Sequence[str] = _AUDIO_FOLDERS) -> Path:
        """The audio file that a manifest means. Its paths may count from `folders` or any folder above it."""
        relative = Path(written.replace("\\", "/"))
        homes = [manifest.parent, *(manifest.parent / name for name in folders), *manifest.parents[1:]]
        suffixes = [""] if relative.suffix.lower() in AUDIO_SUFFIXES else [".wav", ".flac", ".mp3", ".sph", ""]
        for home, suffix in product((*homes, Path.cwd()), suffixes):
            if found := _file_at(home / f"{relative}{suffix}"):
                return absolute(found)
        if (foreign := PureWindowsPath(written)).drive:
            # The corpus has left that drive. The longest end of the path that is found here counts.
            for skipped, home in product(range(1, len(foreign.parts)), homes):
                tail = foreign.parts[skipped:]
                if (len(tail) > 1 or home == manifest.parent) and (found := _file_at(home.joinpath(*tail))):
                    self.findings.mended["paths on a Windows drive found near their manifest"] += 1
                    return absolute(found)
        raise CorpusError(f"the audio file {written!r} is not in {manifest.parent} or any folder above it")


def _file_at(path: Path) -> Path | None:
    """The file at `path`, with each name as the disk spells it: macOS stores `é` as `e` and an accent."""
    # Unlike those of Path, these tests take a name that is too long for one that does not exist.
    if os.path.isfile(path):  # noqa: PTH113
        return path
    if str(path).isascii():
        return None
    found = Path()
    for part in path.parts:
        spellings = (found / name for name in (part, normalize("NFC", part), normalize("NFD", part)))
        found = next(filter(os.path.exists, spellings), found / part)
    return found if os.path.isfile(found) else None  # noqa: PTH113
