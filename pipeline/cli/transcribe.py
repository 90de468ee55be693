from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pipeline.cli import options
from pipeline.errors import AudioError, SettingError


def transcribe(
    audio: Annotated[list[Path], Argument(help="Recordings, or folders to search.")],
    model: options.Model = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for one file per recording. [default: print]")
    ] = None,
    format: Annotated[
        str | None, Option(help="textgrid, ctm, json, csv or mlf. [default: textgrid with -o, else ctm]")
    ] = None,
    channel: options.Channel = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Recognize timed phones in recordings."""
    from pipeline.cli.terminal import shown
    from pipeline.model import Model
    from pipeline.workflows.outputs import OutputFolder, output_format
    from pipeline.workflows.transcribe import name_recordings, transcribe

    chosen = output_format(format or ("textgrid" if output else "ctm"))
    recordings = name_recordings(audio)
    folder = OutputFolder(output, chosen) if output else None
    if folder and not overwrite:
        folder.require_free(recordings)
    if not folder and not chosen.render_many and len(recordings) > 1:
        raise SettingError(f"A {chosen.suffix} file holds one recording. Name a folder for them with -o.")

    to_print, failures = [], 0
    with shown() as progress:
        for result in transcribe(Model.load(model), recordings, channel=channel, progress=progress):
            if isinstance(result, AudioError):
                progress.note(f"Error: {result}")
                failures += 1
            elif folder:
                folder.write(result)
            else:
                to_print.append(result)
    if to_print:
        print(chosen.render_many(to_print) if chosen.render_many else chosen.render(to_print[0]), end="")
    if failures:
        raise Exit(1)
