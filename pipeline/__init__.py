"""Find the phones in speech and their times, train phone models, and score them on held-out speakers.

The names here are imported on first use, because every command passes through this module, `--help` too.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pipeline.base.errors import PhonepipeError
from pipeline.base.messages import Progress

if TYPE_CHECKING:
    from pipeline.api.align import align
    from pipeline.api.compare import add_optimizer, compare
    from pipeline.api.export import export_onnx
    from pipeline.api.model import PhoneModel, load
    from pipeline.api.posteriors import posteriors, write_features
    from pipeline.api.prepare import download, prepare, synthesize
    from pipeline.api.run import demo, run
    from pipeline.api.score import score
    from pipeline.api.train import train
    from pipeline.api.transcribe import transcribe
    from pipeline.api.words import WordModel, demo_words, evaluate_words, load_words, recognize_words, train_words
    from pipeline.base.parallel import cluster
    from pipeline.optim.rule import Rule
else:
    _NAMES = {
        "api.align": ("align",),
        "api.compare": ("add_optimizer", "compare"),
        "api.export": ("export_onnx",),
        "api.model": ("PhoneModel", "load"),
        "api.posteriors": ("posteriors", "write_features"),
        "api.prepare": ("download", "prepare", "synthesize"),
        "api.run": ("demo", "run"),
        "api.score": ("score",),
        "api.train": ("train",),
        "api.transcribe": ("transcribe",),
        "api.words": ("WordModel", "demo_words", "evaluate_words", "load_words", "recognize_words", "train_words"),
        "base.parallel": ("cluster",),
        "optim.rule": ("Rule",),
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
    "align",
    "cluster",
    "compare",
    "demo",
    "demo_words",
    "download",
    "evaluate_words",
    "export_onnx",
    "load",
    "load_words",
    "posteriors",
    "prepare",
    "recognize_words",
    "run",
    "score",
    "synthesize",
    "train",
    "train_words",
    "transcribe",
    "write_features",
]
