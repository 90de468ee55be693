from typing import Annotated, Literal

from typer import Exit, Option

from pipeline.cli import options
from pipeline.cli.transcribe import Speech


def posteriors(
    audio: Speech,
    output: options.Output,
    model: options.Model = None,
    format: Annotated[str, Option(help="npy, ark or htk.")] = "npy",
    per: Annotated[
        Literal["state", "phone"], Option(help="A column per state, or per phone with its states summed.")
    ] = "state",
    log_likelihoods: Annotated[
        bool, Option("--log-likelihoods", help="Write log(posterior / prior), as a hybrid decoder takes it.")
    ] = False,
    channel: options.Channel = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Write the posteriors of every 10 ms frame of recordings."""
    from pipeline.api.posteriors import FrameScores, write_posteriors
    from pipeline.base.arrays import find_device
    from pipeline.cli.terminal import shown
    from pipeline.model.model import Model

    scores = FrameScores(Model.load(model).on(find_device(device)), per, log_likelihoods)
    with shown(resumable=True) as progress:
        written = write_posteriors(
            scores, audio, output, format=format, channel=channel, overwrite=overwrite, progress=progress
        )
    if written.failures:
        raise Exit(1)
