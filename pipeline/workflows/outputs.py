"""A folder with one output file per recording."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pipeline.errors import SettingError
from pipeline.files import write_text
from pipeline.formats.outputs import OUTPUT_FORMATS, OutputFormat
from pipeline.segments import Annotation
from pipeline.workflows.overwriting import require_free

Format = TypeVar("Format")


def choose_format(name: str, formats: Mapping[str, Format]) -> Format:
    if name.lower() not in formats:
        raise SettingError(f"There is no output format {name!r}. There are: {', '.join(formats)}.")
    return formats[name.lower()]


def output_format(name: str) -> OutputFormat:
    return choose_format(name, OUTPUT_FORMATS)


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
