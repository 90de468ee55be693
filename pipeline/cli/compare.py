import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pipeline.base.errors import SettingError
from pipeline.cli import options

if TYPE_CHECKING:
    from pipeline.studies.results import StudyResults


def compare(
    data: Annotated[Path | None, Argument(metavar="STORE_OR_WORDS", help="A store, or a corpus of words.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The folder for the runs and results.")] = None,
    study: Annotated[str | None, Option(help="A published study, such as t5 or p1, or a TOML file.")] = None,
    optimizers: Annotated[list[str] | None, Option("--optimizer", help="An arm with this rule. Repeatable.")] = None,
    vary: Annotated[
        list[str] | None, Option(metavar="KEY=VALUES", help="Conditions, such as dropout=0,0.1. Repeatable.")
    ] = None,
    seeds: Annotated[int | None, Option(help="How many seeds. [default: the study's, or 3]")] = None,
    tries: Annotated[int | None, Option(help="Rates that each arm may try on dev. [default: 4]")] = None,
    hours: Annotated[float | None, Option(help="Train on this much of the store.")] = None,
    scale_width: Annotated[float, Option(help="Multiply every layer's width by this.")] = 1,
    recipe: Annotated[str | None, Option(help="The recipe to start from. [default: the study's]")] = None,
    rate: options.Rate = None,
    epochs: options.Epochs = None,
    settings: options.Settings = None,
    dev: Annotated[Path | None, Option(help="A store to tune on. [default: held-out speakers]")] = None,
    test: Annotated[Path | None, Option(help="A store to score. [default: held-out speakers]")] = None,
    front_end: options.FrontEnd = None,
    phone_model: options.PhoneModel = None,
    speaker_dependent: options.SpeakerDependent = False,
    layout: options.WordLayout = "auto",
    speakers: options.Speakers = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the runs and estimate their time.")] = False,
    list_studies: Annotated[bool, Option("--list", help="List the published studies.")] = False,
    as_json: options.Json = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Compare optimizers and settings over seeds. The same command resumes."""
    changes = options.overrides(locals())
    from pipeline.base.parallel import cluster
    from pipeline.base.settings import parse_variations
    from pipeline.cli.terminal import clock, print_table, shown
    from pipeline.studies.study import PUBLISHED, load_study

    if list_studies:
        print_table(["Study", "Title"], [[name, load_study(name).title] for name in PUBLISHED], text_columns=2)
        return
    if output is None:
        raise SettingError("Name a folder for the runs and results with -o.")
    from pipeline.api import compare as workflow
    from pipeline.words.corpus import WordOptions

    chosen = load_study(study).overridden(changes, parse_variations(vary or ()), optimizers or ())
    chosen = chosen.changed(
        seeds=seeds, tries=tries, hours=hours, recipe=recipe, speaker_dependent=speaker_dependent or None
    )
    source = workflow.Data(data, dev, test, WordOptions(layout, speakers), phone_model)
    with cluster(scheduler), shown(resumable=True) as progress:
        work = workflow.forecast if dry_run else workflow.compare
        done = work(source, output, chosen, scale_width=scale_width, progress=progress)
    if as_json:
        print(json.dumps(done._asdict() if isinstance(done, workflow.Forecast) else done.to_json(), indent=2))
    elif isinstance(done, workflow.Forecast):
        print(
            f"{done.runs:,} runs, with {done.runs_left:,} still to do: about {clock(done.seconds)} "
            f"on {done.workers} cores, or less where runs stop early."
        )
    else:
        _print_results(done)
        print(f"\nReport: {output / workflow.REPORT_FILE}")


def _print_results(results: "StudyResults") -> None:
    from pipeline.cli.terminal import print_table
    from pipeline.studies.results import cell_table, notes, pair_table

    print("\n".join(filter(None, (results.title, results.claim and f"Claim: {results.claim}"))))
    for table in (cell_table(results), pair_table(results)):
        if table.rows:
            print()
            print_table(table.header, table.rows, text_columns=table.text_columns)
    print("", *notes(results), sep="\n")
