from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from pipeline.cli import options
from pipeline.cli.run import print_outcome
from pipeline.cli.train import chosen_recipe


def demo(
    output: options.Output = Path("demo-output"),
    language: Annotated[
        Literal["english", "catalan"],
        Option(help="Catalan trains from transcripts and an IPA lexicon alone."),
    ] = "english",
    recipe: options.RecipeName = None,
    optimizer: options.Optimizer = None,
    rate: options.Rate = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run everything on synthetic voices; needs no data."""
    chosen = chosen_recipe(locals())
    from pipeline.api.run import demo
    from pipeline.cli.terminal import shown

    with shown(resumable=True) as progress:
        outcome = demo(output, language=language, recipe=chosen, overwrite=overwrite, progress=progress)
    print_outcome(outcome)
    print(
        "\nThese voices are synthetic (espeak-ng), so the scores say nothing about real speech. For that:\n"
        "  phonepipe download mini-librispeech\n"
        "  phonepipe run data/mini-librispeech -o my-run"
    )
