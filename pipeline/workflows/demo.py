"""The whole job on synthetic voices."""

from pathlib import Path
from typing import Literal

from pipeline.corpus import synthetic
from pipeline.corpus.options import CorpusOptions
from pipeline.progress import SILENT, Progress
from pipeline.training.recipe import Recipe
from pipeline.training.run_folder import RunFolder
from pipeline.workflows.run import FinishedRun, run

VOICES = 24
SENTENCES_PER_VOICE = 15


def demo(
    output: Path,
    *,
    language: Literal["english", "catalan"] = "english",
    recipe: Recipe | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> FinishedRun:
    """English comes with phone times. Catalan has only transcripts and an IPA lexicon."""
    RunFolder(output).claim()
    corpus = output / f"{language}-corpus"
    if not corpus.exists():
        synthetic.generate(
            corpus,
            language=language,
            speakers=VOICES,
            sentences_per_speaker=SENTENCES_PER_VOICE,
            progress=progress,
        )
    options = CorpusOptions(lexicon=corpus / "lexicon.txt" if language == "catalan" else None)
    return run(corpus, output, options, recipe=recipe, overwrite=overwrite, progress=progress)
