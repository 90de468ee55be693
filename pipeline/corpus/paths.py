"""What paths say about a corpus, and the names that are made from them."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from pipeline.corpus.records import Split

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
    """Without `..`, but with links kept, since their names are the user's."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def name_within(root: Path, file: Path) -> str:
    return "/".join((*file.parts[len(root.parts) : -1], file.stem))


def telling_folders(name: str) -> list[str]:
    """The folders of a path, without those that only sort files by kind, such as `wav` and `lab`."""
    return [folder for folder in name.split("/")[:-1] if not _KIND_OF_FILE.fullmatch(folder)]


def shared_depth(paths: Iterable[list[str]]) -> int:
    """How many leading folders all of them have, and so merely wrap the corpus."""
    return len(list(takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))))


def split_named(name: str) -> Split | None:
    """The split in a name such as `dev`, `train-clean-100` or `cv_test.tsv`."""
    named = {_SPLIT_OF[word] for word in re.findall(r"[^\W\d_]+", name.lower()) if word in _SPLIT_OF}
    return named.pop() if len(named) == 1 else None


def split_of_folders(folders: Iterable[str]) -> Split | None:
    return next(filter(None, map(split_named, folders)), None)


def prefer_splits(root: Path, candidates: Sequence[Path]) -> list[Path]:
    """Those named for a split, if there are any: the others tend to repeat them."""
    return [path for path in candidates if split_of_folders(path.relative_to(root).parts)] or list(candidates)
