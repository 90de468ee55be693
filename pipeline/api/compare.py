"""The command that runs a study, and the way to add an optimizer to it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, overload

from pipeline.api import options
from pipeline.api.options import AnyPath, Argument, Option
from pipeline.base.errors import SettingError
from pipeline.base.messages import SILENT, Progress

if TYPE_CHECKING:
    from pipeline.optim.rule import Rule
    from pipeline.studies.results import StudyResults
    from pipeline.studies.running import Forecast
    from pipeline.studies.study import Study

REPORT_FILE = "report.html"


def _parse_variations(assignments: Iterable[str]) -> dict[str, list[Any]]:
    from pipeline.base.settings import parse_variations

    return parse_variations(assignments)


@overload
def compare(
    data: AnyPath | None, output: AnyPath, *, dry_run: Literal[False] = False, **keywords: Any
) -> "StudyResults": ...
@overload
def compare(data: AnyPath | None, output: AnyPath, *, dry_run: Literal[True], **keywords: Any) -> "Forecast": ...
@overload
def compare(
    data: AnyPath | None = None, output: AnyPath | None = None, **keywords: Any
) -> "StudyResults | Forecast": ...
def compare(
    data: Annotated[AnyPath | None, Argument("A store, or a corpus of words.", metavar="STORE_OR_WORDS")] = None,
    output: Annotated[AnyPath | None, Option("The folder for the runs and results.", "--output", "-o")] = None,
    *,
    study: Annotated["AnyPath | Study | None", Option("A published study, such as t5 or p1, or a TOML file.")] = None,
    optimizers: Annotated[Sequence[str], Option("An arm with this rule. Repeatable.", "--optimizer")] = (),
    vary: Annotated[
        Mapping[str, Sequence[Any]] | None,
        Option("Conditions, such as dropout=0,0.1. Repeatable.", metavar="KEY=VALUES", parse=_parse_variations),
    ] = None,
    seeds: Annotated[int | None, Option("How many seeds. [default: the study's, or 3]")] = None,
    tries: Annotated[int | None, Option("Rates that each arm may try on dev. [default: 4]")] = None,
    hours: Annotated[float | None, Option("Train on this much of the store.")] = None,
    measure: Annotated[
        Literal["cross-entropy", "phone-error-rate", "both"] | None,
        Option("What is compared on a store. [default: cross-entropy]"),
    ] = None,
    scale_width: Annotated[float, Option("Multiply every layer's width by this.")] = 1,
    recipe: Annotated[
        AnyPath | None, Option("The recipe to start from. [default: the study's]", metavar="NAME")
    ] = None,
    dev: Annotated[AnyPath | None, Option("A store to tune on. [default: held-out speakers]")] = None,
    test: Annotated[AnyPath | None, Option("A store to score. [default: held-out speakers]")] = None,
    phone_model: options.WordPhoneModel = None,
    speaker_dependent: options.SpeakerDependent = None,
    layout: options.WordLayout = "auto",
    speakers: options.Speakers = None,
    dry_run: Annotated[bool, Option("Only count the runs and estimate their time.")] = False,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    progress: Progress = SILENT,
    **settings: Annotated[Any, options.SettingKeywords, options.WordKeywords],
) -> "StudyResults | Forecast":
    """Compare optimizers and settings over seeds. The same command resumes.

    Args:
        data: A store or a corpus of words; None for a toy problem.
        output: The folder for the runs, the tables and the report.
        study: A published study, such as `t5`, or a TOML file.
        optimizers: Each name adds an arm with that rule.
        vary: The values of each setting that is varied.
        seeds: How many seeds each arm is run with.
        tries: How many rates each arm may try on dev.
        hours: Train on this much of the store.
        measure: What ranks the arms and chooses their rates, on a store. With `both`, cross-entropy chooses.
        scale_width: Multiply every layer's width by this.
        recipe: The recipe to start from.
        dev: A store to tune on; by default, speakers are held out.
        test: A store to score, with the same default.
        phone_model: For words, the phone model behind the front end `posteriors`.
        speaker_dependent: For words, score other takes of the training speakers.
        layout: For words, whether `names` or `folders` give them.
        speakers: For words, where the speakers are named.
        dry_run: Only time a few steps, and write nothing.
        device: For a store, where the networks are trained, one after the other.
        scheduler: The address of a Dask cluster to work on.
        progress: Receives progress and remarks.
        settings: Any recipe setting, for all arms.

    Returns:
        The `cells`, `pairs` and `caveats`. With `dry_run`, the `runs`, `runs_left`, `seconds` and `workers`.

    >>> pipeline.compare(None, "xor", optimizers=["ambp", "quickprop"], task="xor", tries=1, seeds=2, dry_run=True).runs
    4
    """
    from pipeline.base.arrays import find_device
    from pipeline.base.files import write_lock
    from pipeline.base.parallel import cluster
    from pipeline.formats import ledger
    from pipeline.studies import running
    from pipeline.studies.results import cells_csv, pairs_csv
    from pipeline.studies.runs import StudyFolder
    from pipeline.studies.study import Study, load_study
    from pipeline.words.corpus import WordOptions

    if output is None:
        raise SettingError("Name a folder for the runs and results with -o.")
    if scheduler and device not in (None, "cpu"):
        raise SettingError("A study runs either on this machine's --device or on the cores of a --scheduler.")
    study = study if isinstance(study, Study) else load_study(options.optional_path(study))
    varied = {key: _listed(values) for key, values in (vary or {}).items()}
    study = study.overridden(options.recipe_settings(settings), varied, _listed(optimizers)).changed(
        seeds=seeds,
        tries=tries,
        hours=hours,
        measure=measure,
        recipe=options.optional_text(recipe),
        speaker_dependent=speaker_dependent,
    )
    source = running.StudyData(
        options.optional_path(data),
        options.optional_path(dev),
        options.optional_path(test),
        WordOptions(layout, options.optional_text(speakers)),
        options.model_source(phone_model),
        find_device(device or "cpu"),
    )
    folder = StudyFolder(Path(output))
    with cluster(scheduler):
        searches = running.plan_searches(source, study, folder, scale_width, progress)
        if dry_run:
            return running.forecast(searches, folder, progress)
        from pipeline.report.study import write_study_report  # Matplotlib is slow to import.

        tables = [Path(output, name) for name in ("results.json", "results.csv", "pairs.csv")]
        report = Path(output, REPORT_FILE)
        ledger.require_replaceable([*tables, report], overwrite=True, presumed=True)
        folder.claim()
        with write_lock(report):
            running.run_missing(searches, folder, progress)
            results = running.gather_results(study, searches, folder)
            as_json = json.dumps(results.to_json(), ensure_ascii=False) + "\n"
            for file, text in zip(tables, (as_json, cells_csv(results), pairs_csv(results)), strict=True):
                ledger.write_recorded(file, text)
            write_study_report(report, results)
    return results


def add_optimizer(name: str, rule: "type[Rule]") -> None:
    """Make an update rule selectable by name in this process, wherever an optimizer is.

    Args:
        name: Any name but those of phonepipe's own optimizers.
        rule: A subclass of `pipeline.Rule`.

    >>> from pipeline.optim import RULES
    >>> class Mine(RULES["sgd"]): ...
    >>> pipeline.add_optimizer("mine", Mine)
    >>> RULES.pop("mine") is Mine
    True
    """
    from pipeline.optim import RULES
    from pipeline.optim.rule import Rule

    if not (isinstance(rule, type) and issubclass(rule, Rule)):
        raise SettingError(f"An optimizer is a subclass of pipeline.Rule, not {rule!r}.")
    if name in RULES and RULES[name].__module__.startswith("pipeline."):
        raise SettingError(f"{name!r} is one of phonepipe's own optimizers. Choose another name.")
    RULES[name] = rule


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
