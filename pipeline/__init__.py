"""Prepare speech corpora, train a phoneme classifier and score held-out speakers.

The names here are imported on first use, because every command passes through this module, `--help` too.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pipeline.errors import PhonepipeError
from pipeline.progress import Progress

if TYPE_CHECKING:
    from pipeline.api.commands import demo, download, prepare, run, train
    from pipeline.api.model import PhoneModel, load
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "model" if name in ("PhoneModel", "load") else "commands"
        return getattr(import_module(f"pipeline.api.{module}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = ["PhoneModel", "PhonepipeError", "Progress", "demo", "download", "load", "prepare", "run", "train"]
