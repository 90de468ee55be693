"""The errors that a user can cause. Each message names the item and the cause."""

from importlib import import_module
from typing import Any


class PhonepipeError(Exception):
    """Base of every error that phonepipe raises on purpose. The message names the item and the cause.

    >>> try:
    ...     pipeline.load("nowhere")
    ... except pipeline.PhonepipeError as error:
    ...     print(error)
    nowhere does not exist...
    """


class AudioError(PhonepipeError):
    """A recording cannot be read."""


class FormatError(PhonepipeError):
    """A file is not what its name or role says."""


class CorpusError(PhonepipeError):
    """A corpus or store cannot serve the request."""


class SettingError(PhonepipeError):
    """An option, recipe or output path is not usable."""


class DivergedError(PhonepipeError):
    """Training stopped because the loss blew up."""


class DownloadError(PhonepipeError):
    """A public corpus could not be fetched or unpacked."""


class WorkerError(PhonepipeError):
    """A process that shared the work has died."""


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional `module`, or say that `purpose` needs the `extra` that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SettingError(
            f'{purpose} needs the {extra} extra. In the checkout, run: pip install ".[{extra}]"'
        ) from error
