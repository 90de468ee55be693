"""The files of a corpus, and what their paths say about names and splits."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product, takewhile
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

from pipeline.audio import AUDIO_SUFFIXES
from pipeline.base.errors import CorpusError, FormatError
from pipeline.base.files import files_under
from pipeline.base.messages import Findings, LeftOut
from pipeline.corpus.records import Split, Utterance

COPY = "taken for a copy of the recording with the same stem"
NOT_IN_A_SPLIT = "in a list that is not named for a split, beside lists that are"
_AUDIO_FOLDERS = ("clips", "wavs", "wav", "audio", "audios")
_SPLIT_OF: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
_KIND_OF_FILE = re.compile(
    r"(wave?|flac|mp3|sph|audio|sound|clip|recording|lab|label|phn|txt|text|textgrid|tg|transcript"
    r"|transcription|annotation|alignment|data)s?[\d_k]*",
    re.IGNORECASE,
)


def absolute(path: Path) -> Path:
    """Make a path absolute and free of `..`. Links are kept, since their names are the user's."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def name_within(root: Path, file: Path) -> str:
    """Name a file by its path from `root`, without its suffix."""
    return "/".join((*file.parts[len(root.parts) : -1], file.stem))


def meaningful_folders(name: str) -> list[str]:
    """List the folders of a path that may name a speaker or a split, which `wav`, `lab` and the like do not.

    >>> meaningful_folders("train/wavs/anna/hello")
    ['train', 'anna']
    """
    return list(_meaningful(name[: name.rfind("/") + 1]))


@lru_cache(maxsize=1 << 12)
def _meaningful(folders: str) -> tuple[str, ...]:
    return tuple(folder for folder in folders.split("/")[:-1] if not _KIND_OF_FILE.fullmatch(folder))


def shared_depth(paths: Iterable[list[str]]) -> int:
    """Count the leading folders that all paths have in common."""
    return len(list(takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))))


@lru_cache(maxsize=1 << 12)
def split_named(name: str) -> Split | None:
    """Find the split in the name of a file or folder, if it names exactly one.

    >>> split_named("train-clean-100"), split_named("cv_valid.tsv"), split_named("anna")
    ('train', 'dev', None)
    """
    named = {_SPLIT_OF[word] for word in re.findall(r"[^\W\d_]+", name.lower()) if word in _SPLIT_OF}
    return named.pop() if len(named) == 1 else None


def split_of_folders(folders: Iterable[str]) -> Split | None:
    """Return the split of the first folder that is named for one."""
    return next(filter(None, map(split_named, folders)), None)


def prefer_splits(root: Path, candidates: Sequence[Path]) -> list[Path]:
    """Keep the files that are named for a split, or all if none is. The others tend to repeat them."""
    return [path for path in candidates if split_of_folders(path.relative_to(root).parts)] or list(candidates)


@dataclass(frozen=True)
class CorpusPath:
    """The folder or file that a user names as a corpus: its absolute `path`, its files, and the findings on it."""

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
        """The audio files by name. Of `x.wav` and `x.mp3`, the lossless one is taken."""
        if not self.path.is_dir():
            return {self.path.stem: self.path} if self.path.suffix.lower() in AUDIO_SUFFIXES else {}
        found = sorted(file for file in self.files if file.suffix.lower() in AUDIO_SUFFIXES)
        by_name: dict[str, Path] = {}
        for file in sorted(found, key=lambda f: f.suffix.lower() not in (".wav", ".flac")):
            if by_name.setdefault(name_within(self.root, file), file) != file:
                self.pass_over([file], COPY)
        return dict(sorted(by_name.items()))

    def leave_out(self, item: str, reason: object) -> None:
        """Record an item that cannot be used."""
        self.findings.left_out.append(LeftOut(item, str(reason)))

    def pass_over(self, paths: Iterable[Path], reason: str) -> None:
        """Record files that are unused on purpose."""
        self.findings.passed_over.update(dict.fromkeys(paths, reason))

    def read_lists(self, manifests: Sequence[Path], read: _ListReader) -> list[Utterance]:
        """Read the manifests that are named for splits, or all if none is, and pass over the rest."""
        preferred = prefer_splits(self.root, manifests)
        entries = [entry for manifest in preferred for entry in read(self, manifest)]
        self.pass_over_lists([manifest for manifest in manifests if manifest not in preferred], read, entries)
        return entries

    def pass_over_lists(self, manifests: Sequence[Path], read: _ListReader, used: Iterable[Utterance]) -> None:
        """Pass over manifests, and the recordings in the corpus folder that only they list."""
        self.pass_over(manifests, NOT_IN_A_SPLIT)
        if not manifests:
            return
        unused = {file for file in self.files if file.suffix.lower() in AUDIO_SUFFIXES} - {e.audio for e in used}
        for manifest in manifests if unused else ():
            with suppress(CorpusError, FormatError):  # The faults of an unused list do not matter.
                self.pass_over(
                    unused & {entry.audio for entry in read(CorpusPath(self.path), manifest)}, NOT_IN_A_SPLIT
                )

    def locate(self, written: str, manifest: Path, folders: Sequence[str] = _AUDIO_FOLDERS) -> Path:
        """Find the audio file that a manifest means. Its paths may count from `folders` or any folder above it."""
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


_ListReader = Callable[[CorpusPath, Path], Iterable[Utterance]]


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
