"""Prepare speech corpora, train a phoneme classifier and score held-out speakers.

The names here are imported on first use, because every command passes through this module, `--help` too.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pipeline.base.errors import PhonepipeError
from pipeline.base.messages import Progress

if TYPE_CHECKING:
    from pipeline.api.commands import demo, download, prepare, run, train
    from pipeline.api.model import PhoneModel, load
    from pipeline.api.studies import add_optimizer, compare
    from pipeline.api.words import WordModel, evaluate_words, load_words, train_words
    from pipeline.base.parallel import cluster
    from pipeline.optim.rule import Rule
else:
    _NAMES = {
        "api.commands": ("demo", "download", "prepare", "run", "train"),
        "api.model": ("PhoneModel", "load"),
        "api.studies": ("add_optimizer", "compare"),
        "api.words": ("WordModel", "evaluate_words", "load_words", "train_words"),
        "optim.rule": ("Rule",),
        "base.parallel": ("cluster",),
    }

    def __getattr__(name: str) -> object:
        for module, names in _NAMES.items():
            if name in names:
                return getattr(import_module(f"pipeline.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "PhoneModel",
    "PhonepipeError",
    "Progress",
    "Rule",
    "WordModel",
    "add_optimizer",
    "cluster",
    "compare",
    "demo",
    "download",
    "evaluate_words",
    "load",
    "load_words",
    "prepare",
    "run",
    "train",
    "train_words",
]
