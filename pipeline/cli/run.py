from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pipeline.cli import options
from pipeline.cli.train import chosen_recipe

if TYPE_CHECKING:
    from pipeline.api.run import FinishedRun


def run(
    corpus: options.Corpus,
    output: options.Output,
    dev: Annotated[Path | None, Option(help="A corpus to tune on. [default: held-out speakers]")] = None,
    test: Annotated[Path | None, Option(help="A corpus to score. [default: held-out speakers]")] = None,
    labels: options.Labels = None,
    lexicon: options.Lexicon = None,
    phones: options.Phones = None,
    symbol_map: options.SymbolMap = None,
    phone_tier: options.PhoneTier = None,
    speakers: options.Speakers = None,
    channel: options.Channel = None,
    transcripts: options.Transcripts = "auto",
    ignore_times: options.IgnoreTimes = False,
    sample_rate: options.SampleRate = None,
    bands: options.Bands = None,
    low_hz: options.LowHz = None,
    high_hz: options.HighHz = None,
    start_from: options.StartFrom = None,
    recipe: options.RecipeName = None,
    optimizer: options.Optimizer = None,
    rate: options.Rate = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    protocol: options.Protocol = "default",
    as_json: options.Json = False,
    strict: options.Strict = False,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Prepare, split by speaker, train, score and report."""
    reading, chosen = options.corpus_options(locals()), chosen_recipe(locals())
    from pipeline.api.run import run
    from pipeline.base.arrays import find_device
    from pipeline.cli.terminal import shown
    from pipeline.model.model import Model

    with shown(resumable=True) as progress:
        outcome = run(
            corpus,
            output,
            reading,
            dev=dev,
            test=test,
            recipe=chosen,
            start_from=Model.load(start_from) if start_from else None,
            protocol=protocol,
            front_end={"sample_rate": sample_rate, "bands": bands, "low_hz": low_hz, "high_hz": high_hz},
            device=find_device(device),
            strict=strict,
            overwrite=overwrite,
            progress=progress,
        )
    print_outcome(outcome, as_json=as_json)


def print_outcome(outcome: "FinishedRun", *, as_json: bool = False) -> None:
    from pipeline.cli.score_text import print_scores

    print_scores(outcome.scores, as_json=as_json)
    if not as_json:
        print(f"\nModel:  {outcome.model}\nReport: {outcome.report}")
