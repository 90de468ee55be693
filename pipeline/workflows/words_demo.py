"""The 1991 paper's experiment on synthetic Catalan digits, and a model for real ones."""

from pathlib import Path
from typing import Any, NamedTuple

from pipeline.corpus import synthetic
from pipeline.formats import ledger
from pipeline.formats.tensors import MODEL_FILE
from pipeline.progress import SILENT, Progress
from pipeline.report.words import write_word_report
from pipeline.words.corpus import WordOptions, read_word_corpus
from pipeline.words.evaluation import cross_validate
from pipeline.words.recipe import load_word_recipe
from pipeline.words.scores import WordScores
from pipeline.words.templates import make_templates
from pipeline.workflows.words import front_end_of, require_model_place, train_words

SPEAKERS = TAKES = 10
ON_LINE_EPOCHS = 25
METHODS: dict[str, dict[str, Any]] = {
    "normalized backpropagation": {"epochs": ON_LINE_EPOCHS},
    "momentum": {"optimizer": "momentum", "epochs": ON_LINE_EPOCHS},
    "momentum with hints": {"optimizer": "momentum", "epochs": ON_LINE_EPOCHS, "hints": 1},
    "momentum with quadratic units": {"optimizer": "momentum", "epochs": ON_LINE_EPOCHS, "quadratic": True},
    "Franzini": {"optimizer": "franzini"},
    "quickprop": {"optimizer": "quickprop"},
}
_MODEL_VOICES, _MODEL_TAKES = 33, 3
"""For real speakers, more voices with fewer takes did better."""


class WordsDemo(NamedTuple):
    scores: dict[str, WordScores]
    corpus: Path
    model: Path
    report: Path


def words_demo(output: Path, *, overwrite: bool = False, progress: Progress = SILENT) -> WordsDemo:
    """Each method runs leave-one-speaker-out at its default rate."""
    demo = WordsDemo({}, output / "catalan-digits", output / MODEL_FILE, output / "report.html")
    ledger.require_report_place(demo.report, overwrite)
    require_model_place(output, overwrite)
    if not demo.corpus.exists():
        synthetic.generate_digits(demo.corpus, speakers=SPEAKERS, takes=TAKES, progress=progress)
    corpus = read_word_corpus(demo.corpus, WordOptions(), progress)
    templates = make_templates(corpus, front_end_of(load_word_recipe("paper"), None), progress)
    for done, (name, settings) in enumerate(METHODS.items()):
        progress.advance("Comparing the methods", done, len(METHODS), name)
        demo.scores[name] = cross_validate(
            templates, load_word_recipe("paper", settings), SILENT, speaker_dependent=False
        )
    progress.advance("Comparing the methods", len(METHODS), len(METHODS))
    write_word_report(
        demo.report, "Synthetic Catalan digits (espeak-ng)", next(iter(demo.scores.values())), demo.scores
    )
    voices = output / "more-voices"
    if not voices.exists():
        synthetic.generate_digits(voices, speakers=_MODEL_VOICES, takes=_MODEL_TAKES, progress=progress)
    train_words(voices, output, WordOptions(), load_word_recipe("synthetic"), overwrite=overwrite, progress=progress)
    return demo
