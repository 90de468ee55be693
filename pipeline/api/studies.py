"""Studies from Python, with rules of your own."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.api import compare as workflow
from pipeline.api.arguments import AnyPath, model_source, optional_path, optional_text
from pipeline.base.errors import SettingError
from pipeline.base.messages import SILENT, Progress
from pipeline.optim import RULES
from pipeline.optim.rule import Rule
from pipeline.studies.results import StudyResults
from pipeline.studies.study import load_study
from pipeline.words.corpus import WordOptions
from pipeline.words.layouts import Layout


def add_optimizer(name: str, rule: type[Rule]) -> None:
    """Make `rule` selectable by `name` in this process, wherever an optimizer is."""
    if not (isinstance(rule, type) and issubclass(rule, Rule)):
        raise SettingError(f"An optimizer is a subclass of pipeline.Rule, not {rule!r}.")
    if name in RULES and RULES[name].__module__.startswith("pipeline."):
        raise SettingError(f"{name!r} is one of phonepipe's own optimizers. Choose another name.")
    RULES[name] = rule


def compare(
    data: AnyPath | None,
    output: AnyPath,
    *,
    study: AnyPath | None = None,
    optimizers: Sequence[str] = (),
    vary: Mapping[str, Sequence[Any]] | None = None,
    seeds: int | None = None,
    tries: int | None = None,
    hours: float | None = None,
    scale_width: float = 1,
    recipe: AnyPath | None = None,
    dev: AnyPath | None = None,
    test: AnyPath | None = None,
    phone_model: AnyPath | None = None,
    speaker_dependent: bool | None = None,
    layout: Layout = "auto",
    speakers: AnyPath | int | None = None,
    progress: Progress = SILENT,
    **settings: Any,
) -> StudyResults:
    """`phonepipe compare`. `settings` are those of the recipe, for all arms."""
    varied = {key: _listed(values) for key, values in (vary or {}).items()}
    chosen = load_study(optional_path(study)).overridden(settings, varied, _listed(optimizers))
    recipe = optional_text(recipe)
    chosen = chosen.changed(seeds=seeds, tries=tries, hours=hours, recipe=recipe, speaker_dependent=speaker_dependent)
    words = WordOptions(layout, optional_text(speakers))
    source = workflow.Data(
        optional_path(data), optional_path(dev), optional_path(test), words, model_source(phone_model)
    )
    return workflow.compare(source, Path(output), chosen, scale_width=scale_width, progress=progress)


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
