"""The whole job on synthetic voices."""

from pathlib import Path
from typing import Literal

from pipeline.corpus import synthetic
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.store import read_header
from pipeline.errors import SettingError
from pipeline.progress import SILENT, Progress
from pipeline.training.recipe import Recipe, RecipeChoice
from pipeline.training.run_folder import RunFolder
from pipeline.workflows.run import FinishedRun, run

VOICES = 24
SENTENCES_PER_VOICE = 15


def demo(
    output: Path,
    *,
    language: Literal["english", "catalan"] = "english",
    recipe: Recipe | RecipeChoice | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> FinishedRun:
    """English comes with phone times. Catalan has only transcripts and an IPA lexicon."""
    folder, corpus = RunFolder(output), output / f"{language}-corpus"
    with folder.locked():
        if not corpus.exists():
            header = read_header(output / "store")
            if folder.has_work and not overwrite and not (header and header.corpus == str(corpus.resolve())):
                raise SettingError(
                    f"{output} holds a run with other speech. Name another folder with -o, or add --overwrite."
                )
            folder.claim()
            synthetic.generate(
                corpus, language=language, speakers=VOICES, sentences_per_speaker=SENTENCES_PER_VOICE, progress=progress
            )
    options = CorpusOptions(lexicon=corpus / "lexicon.txt" if language == "catalan" else None)
    return run(corpus, output, options, recipe=recipe, overwrite=overwrite, progress=progress)
