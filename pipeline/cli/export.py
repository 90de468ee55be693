from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.cli import options


def export(
    output: Annotated[Path, Option("--output", "-o", help="The ONNX file to write.")],
    model: Annotated[
        str | None, Argument(help="A model file or run folder. [default: the bundled English one]")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as one ONNX file, from waveform to posteriors."""
    from pipeline.api.export import export
    from pipeline.model.model import Model

    export(Model.load(model), output, overwrite=overwrite)
    print(f"ONNX model: {output}")
