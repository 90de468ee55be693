"""What a layout is given, and what it gives back."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

from pipeline.audio import AUDIO_SUFFIXES, find_audio
from pipeline.corpus.paths import absolute, name_within
from pipeline.corpus.records import Findings, LeftOut, Split
from pipeline.errors import CorpusError
from pipeline.segments import Segment
from pipeline.walking import files_under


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
            if (taken := by_name.setdefault(name_within(self.root, file), file)) != file:
                self.leave_out(str(file), f"taken for a copy of {taken.name}")
        return dict(sorted(by_name.items()))

    def leave_out(self, item: str, reason: object) -> None:
        self.findings.left_out.append(LeftOut(item, str(reason)))

    def locate(self, written: str, manifest: Path) -> Path:
        """The audio file that a manifest means. Its paths may count from any folder above it."""
        relative = Path(written.replace("\\", "/"))
        homes = [manifest.parent, *(manifest.parent / name for name in ("clips", "wavs", "wav", "audio"))]
        suffixes = [""] if relative.suffix.lower() in AUDIO_SUFFIXES else [".wav", ".flac", ".mp3", ""]
        for home, suffix in product((*homes, *manifest.parents[1:], Path.cwd()), suffixes):
            # Unlike Path.is_file, this takes a name that is too long for one that does not exist.
            if os.path.isfile(candidate := home / f"{relative}{suffix}"):  # noqa: PTH113
                return absolute(candidate)
        raise CorpusError(f"the audio file {written!r} is not in {manifest.parent} or any folder above it")
