from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pipeline.cli import options


def score(
    model: Annotated[str, Argument(help="A model file, the run folder that holds it, or english.")],
    store: Annotated[Path, Argument(help="A store made by prepare.")],
    against: Annotated[str | None, Option(help="A second model to compare it with, speaker by speaker.")] = None,
    split: Annotated[
        Literal["train", "dev", "test", "all"] | None,
        Option(help="The part of the store. [default: test if it has one, else all]"),
    ] = None,
    protocol: options.Protocol = "default",
    as_json: options.Json = False,
    report: options.Report = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Score a model on a store, overall and per speaker."""
    from pipeline.api.score import score
    from pipeline.base.arrays import find_device
    from pipeline.cli.score_text import print_comparison, print_scores
    from pipeline.cli.terminal import shown
    from pipeline.model.model import Model

    place = find_device(device)
    first, second = Model.load(model).on(place), Model.load(against).on(place) if against else None
    with shown() as progress:
        scored = partial(score, store=store, split=split, protocol=protocol, progress=progress)
        scores = scored(first, rivals=[second] if second else [], report=report, overwrite=overwrite)
        other = scored(second, rivals=[first]) if second else None
    if other:
        print_comparison(scores, other, (model, str(against)), as_json=as_json)
    else:
        print_scores(scores, as_json=as_json)
