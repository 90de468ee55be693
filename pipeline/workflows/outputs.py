"""A folder with one output file per recording."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pipeline.corpus.wording import counted
from pipeline.errors import SettingError
from pipeline.files import write_text
from pipeline.formats.outputs import OUTPUT_FORMATS, OutputFormat
from pipeline.segments import Annotation


def output_format(name: str) -> OutputFormat:
    if name.lower() not in OUTPUT_FORMATS:
        raise SettingError(f"There is no output format {name!r}. There are: {', '.join(OUTPUT_FORMATS)}.")
    return OUTPUT_FORMATS[name.lower()]


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    format: OutputFormat

    def file(self, recording: str) -> Path:
        return self.path / f"{recording}{self.format.suffix}"

    def require_free(self, recordings: Iterable[str]) -> None:
        """Called before any work, because an earlier output may since have been corrected by hand."""
        if taken := [self.file(recording) for recording in recordings if self.file(recording).exists()]:
            raise SettingError(
                f"{counted(len(taken), 'output file')} would be overwritten, such as {taken[0]}. "
                "Name another folder with -o, or add --overwrite."
            )

    def write(self, annotation: Annotation) -> None:
        write_text(self.file(annotation.recording), self.format.render(annotation))
