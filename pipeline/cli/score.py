from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pipeline.cli import options


def score(
    model: Annotated[Path, Argument(help="A model file, or the run folder that holds it.")],
    store: Annotated[Path, Argument(help="A store made by prepare.")],
    split: Annotated[
        Literal["train", "dev", "test", "all"] | None,
        Option(help="The part of the store. [default: test if it has one, else all]"),
    ] = None,
    protocol: options.Protocol = "default",
    as_json: options.Json = False,
    report: Annotated[Path | None, Option(help="Also write a self-contained HTML page.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a model on a store, overall and per speaker."""
    from pipeline.cli.score_text import print_scores
    from pipeline.cli.terminal import shown
    from pipeline.model import Model
    from pipeline.workflows.score import score

    with shown() as progress:
        scores = score(
            Model.load(model),
            store,
            split=split,
            protocol=protocol,
            report=report,
            overwrite=overwrite,
            progress=progress,
        )
    print_scores(scores, as_json=as_json)
