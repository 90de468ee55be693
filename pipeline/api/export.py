"""A model as a file for other runtimes."""

from pathlib import Path

from pipeline.base.errors import SettingError, import_extra
from pipeline.formats import ledger
from pipeline.model.model import Model


def export(model: Model, output: Path, *, overwrite: bool = False) -> None:
    import_extra("onnx", "onnx", "Exporting")
    from pipeline.export.model import onnx_model

    if output.is_dir():
        raise SettingError(f"{output} is a folder. Name a file with -o, such as {output / 'model.onnx'}.")
    ledger.require_no_model(output)
    ledger.require_replaceable([output], overwrite=overwrite)
    with ledger.recorded_file(output) as scratch:
        scratch.write_bytes(onnx_model(model).SerializeToString())
