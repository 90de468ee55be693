"""The files that a store was made from, and noticing when they change."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.base.files import files_under, is_visible
from pipeline.corpus.annotations.label_files import label_files_among
from pipeline.corpus.records import LabelSearch
from pipeline.formats import ledger


class SourceFile(NamedTuple):
    """A file as it was when the store was made."""

    path: str
    size: int
    modified_ns: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> SourceFile:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(str(path.absolute()), status.st_size, status.st_mtime_ns, sha256)

    def has_changed(self) -> bool:
        """Whether the file now holds something else. One that is gone does not: a store may travel alone."""
        try:
            status = os.stat(self.path)  # noqa: PTH116
            is_touched = (status.st_size, status.st_mtime_ns) != (self.size, self.modified_ns)
            return is_touched and SourceFile.of(Path(self.path)).sha256 != self.sha256
        except OSError:
            return False


def changes(sources: Sequence[SourceFile], guesses: Sequence[SourceFile], search: LabelSearch) -> Iterator[str]:
    """Describe each file that would now give another store.

    `guesses` are label files of our own that were passed over. Like new ones, they count once they are corrected.
    """
    for source in sources:
        if source.has_changed():
            yield f"{source.path} has changed since"
    for guess in guesses:
        if guess.has_changed() and _is_users(Path(guess.path)):
            yield f"{guess.path} has been corrected since"
    known = {source.path for source in (*sources, *guesses)}
    files = [file for tree in search.trees for file in files_under(Path(tree))]
    for folder in search.folders:
        with suppress(OSError):
            files += [file for file in Path(folder).iterdir() if is_visible(file.name)]
    for path in label_files_among(files, search):
        if str(path) not in known and _is_users(path):
            yield f"{path} has been added since"


def _is_users(path: Path) -> bool:
    is_readable = path.is_file() and os.access(path, os.R_OK)
    return is_readable and not (ledger.is_unedited(path) or ledger.is_own_guess(path))
