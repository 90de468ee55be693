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
    from pipeline.model import Model
    from pipeline.workflows.export import export

    export(Model.load(model), output, overwrite=overwrite)
    print(f"ONNX model: {output}")
