"""The command that writes a model as an ONNX file."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pipeline.api import options
from pipeline.api.options import AnyPath, Argument, Option
from pipeline.api.words import WordModel, load_words
from pipeline.base.errors import SettingError, import_extra

if TYPE_CHECKING:
    from pipeline.model.model import Model


def export_onnx(
    output: Annotated[AnyPath, Option("The ONNX file to write.", "--output", "-o")],
    *,
    model: Annotated[
        "AnyPath | Model | WordModel | None",
        Argument("A phone or word model, or its folder. [default: the bundled English one]"),
    ] = None,
    overwrite: options.Overwrite = False,
) -> Path:
    """Write a model as one ONNX file, from waveform to posteriors or to the word.

    Args:
        output: The file. Its input is a waveform (samples,), and its outputs are (frames, states) and (frames, phones),
            or a word's number and the confidences (words,).
        model: A phone model, a word model or its path; by default the bundled English one.
        overwrite: Replace an earlier export.

    Returns:
        The file's path.

    >>> pipeline.export_onnx("english.onnx").is_file()
    True
    """
    import_extra("onnx", "onnx", "Exporting")
    from pipeline.export.model import onnx_model
    from pipeline.export.words import onnx_word_model
    from pipeline.formats import ledger, tensors
    from pipeline.words.model import WORD_MODEL_KIND

    if isinstance(model, str | os.PathLike) and tensors.holds(tensors.model_file(Path(model)), WORD_MODEL_KIND):
        model = load_words(model)
    used, file = model if isinstance(model, WordModel) else options.loaded(model), Path(output)
    if file.is_dir():
        raise SettingError(f"{file} is a folder. Name a file with -o, such as {file / 'model.onnx'}.")
    ledger.require_no_model(file)
    ledger.require_replaceable([file], overwrite=overwrite)
    with ledger.recorded_file(file) as scratch:
        exported = onnx_word_model(used.classifier) if isinstance(used, WordModel) else onnx_model(used)
        scratch.write_bytes(exported.SerializeToString())
    return file
