from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pipeline.base.errors import SettingError
from pipeline.cli import options

Audio = Annotated[list[Path], Argument(help="Recordings, or folders to search.")]
Speech = Annotated[list[Path], Argument(help="Recordings, folders to search, Kaldi data directories or manifests.")]


def transcribe(
    audio: Speech,
    model: options.Model = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for one file per recording. [default: print]")
    ] = None,
    format: Annotated[
        str | None, Option(help="textgrid, ctm, json, csv or mlf. [default: textgrid with -o, else ctm]")
    ] = None,
    ipa: Annotated[bool, Option("--ipa", help="Spell the English phones in IPA.")] = False,
    plot: Annotated[bool, Option("--plot", help="Also draw the start of each recording as a PNG. Needs -o.")] = False,
    channel: options.Channel = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Recognize timed phones in recordings."""
    if plot and not output:
        raise SettingError("--plot writes a picture per recording. Name a folder for them with -o.")
    from pipeline.api.transcribe import Transcriber, transcribe_to_folder, transcribe_to_text
    from pipeline.base.parallel import cluster
    from pipeline.cli.terminal import shown
    from pipeline.model.model import Model

    transcriber = Transcriber(Model.load(model), ipa)
    with cluster(scheduler), shown(resumable=output is not None) as progress:
        if output:
            written = transcribe_to_folder(
                transcriber,
                audio,
                output,
                format=format or "textgrid",
                plot=plot,
                channel=channel,
                overwrite=overwrite,
                progress=progress,
            )
            text, failures = "", written.failures
        else:
            text, failures = transcribe_to_text(
                transcriber, audio, format=format or "ctm", channel=channel, progress=progress
            )
    print(text, end="")
    if failures:
        raise Exit(1)
