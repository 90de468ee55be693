"""Checks that nothing of the user's is overwritten unasked."""

from collections.abc import Iterable
from pathlib import Path

from pipeline.corpus.wording import counted
from pipeline.errors import SettingError

_REPORT_SIGNATURE = b'<meta name="generator" content="phonepipe">'


def require_free(files: Iterable[Path]) -> None:
    """Called before any work, because an earlier output may since have been corrected by hand."""
    if taken := [file for file in files if file.exists()]:
        raise SettingError(
            f"{counted(len(taken), 'output file')} would be overwritten, such as {taken[0]}. "
            "Name another place with -o, or add --overwrite."
        )


def require_report_place(path: Path, overwrite: bool) -> None:
    """An earlier report is replaced unasked, as nobody edits one."""
    if path.is_dir():
        raise SettingError(f"{path} is a folder. Name a file for the report, such as {path / 'report.html'}.")
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            if _REPORT_SIGNATURE not in file.read(1000):
                raise SettingError(
                    f"{path} exists and is not a phonepipe report. Name another file, or add --overwrite."
                )
