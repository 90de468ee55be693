"""Named arrays and a JSON description in one safetensors file, with its kind and format version."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from pipeline.base.errors import FormatError
from pipeline.base.files import whole_file

MODEL_FILE = "model.safetensors"

# One key, because safetensors writes several in a random order and equal models should be equal files.
_KEY = "phonepipe"


def write(
    path: Path, kind: str, version: int, arrays: Mapping[str, NDArray[Any]], description: Mapping[str, Any]
) -> None:
    """Save `arrays` and their `description` as a file of this `kind` and format `version`."""
    # safetensors silently scrambles arrays that are not contiguous.
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    metadata = {_KEY: json.dumps({"kind": kind, "version": version, **description})}
    with whole_file(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(contiguous, metadata))


def read(path: Path, kind: str, newest_version: int) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """Load the arrays and the description. A file of another `kind` or a newer version is refused."""
    if not path.is_file():
        cause = f"is a folder without {MODEL_FILE}" if path.is_dir() else "does not exist"
        raise FormatError(f"{path} {cause}; expected a {kind} here.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})[_KEY])
            if description["kind"] != kind:
                raise FormatError(f"{path} holds a {description['kind']}, not a {kind}.")
            if description["version"] > newest_version:
                raise FormatError(
                    f"{path} has {kind} format {description['version']}, and this phonepipe reads up to "
                    f"{newest_version}. Upgrade phonepipe."
                )
            return {name: file.get_tensor(name) for name in file.keys()}, description  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise FormatError(f"{path} is not a {kind} file, or is cut short: {error}") from None
    except KeyError, TypeError, ValueError:
        raise FormatError(f"{path} is a safetensors file, but not a phonepipe {kind}.") from None


def holds(path: Path, kind: str) -> bool:
    """Whether `path` is a readable file of this `kind`, in any version."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return bool(json.loads((file.metadata() or {})[_KEY])["kind"] == kind)
    except OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError:
        return False


def model_file(path: Path) -> Path:
    """The model file that `path` names: itself, or the one in it if it is a folder."""
    return path / MODEL_FILE if (path / MODEL_FILE).is_file() else path


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Turn an error in assembling a model from its parts into a FormatError that names the file."""
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise FormatError(f"The model {path} is damaged: its parts do not fit together ({error}).") from None
