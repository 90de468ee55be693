"""A folder with one output file per recording."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pipeline.corpus.wording import counted
from pipeline.errors import SettingError
from pipeline.files import write_text
from pipeline.formats.outputs import OUTPUT_FORMATS, OutputFormat
from pipeline.segments import Annotation

Format = TypeVar("Format")

_REPORT_SIGNATURE = b'<meta name="generator" content="phonepipe">'


def choose_format(name: str, formats: Mapping[str, Format]) -> Format:
    if name.lower() not in formats:
        raise SettingError(f"There is no output format {name!r}. There are: {', '.join(formats)}.")
    return formats[name.lower()]


def output_format(name: str) -> OutputFormat:
    return choose_format(name, OUTPUT_FORMATS)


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


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    format: OutputFormat

    def file(self, recording: str) -> Path:
        return self.path / f"{recording}{self.format.suffix}"

    def require_free(self, recordings: Iterable[str]) -> None:
        require_free(map(self.file, recordings))

    def write(self, annotation: Annotation) -> None:
        write_text(self.file(annotation.recording), self.format.render(annotation))
