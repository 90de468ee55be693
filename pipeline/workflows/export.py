"""A model as a file for other runtimes."""

from pathlib import Path

from pipeline.errors import SettingError
from pipeline.extras import import_extra
from pipeline.files import whole_file
from pipeline.model import Model
from pipeline.workflows.overwriting import require_free


def export(model: Model, output: Path, *, overwrite: bool = False) -> None:
    import_extra("onnx", "onnx", "Exporting")
    from pipeline.export.model import onnx_model

    if output.is_dir():
        raise SettingError(f"{output} is a folder. Name a file with -o, such as {output / 'model.onnx'}.")
    if not overwrite:
        require_free([output])
    with whole_file(output) as scratch:
        scratch.write_bytes(onnx_model(model).SerializeToString())
