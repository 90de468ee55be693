"""What a study compares: arms, under conditions, over seeds."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from pipeline.base.errors import SettingError
from pipeline.base.settings import check_names, naming_bad_values, read_toml, shipped_in, with_rule_dotted

PUBLISHED = shipped_in(Path(__file__).with_name("published"))
MAX_CELLS = 2000
MAX_SEEDS = 1000

Settings = dict[str, Any]

_WIDTHS = ("hidden", "bottlenecks")


class Cell(NamedTuple):
    """One arm under one condition. `grid` lists the settings to choose among on dev, if the arm names them."""

    condition: str
    arm: str
    of_condition: Settings
    settings: Settings
    grid: list[Settings]


class Study(BaseModel):
    """The design of a comparison, as a study file gives it. docs/studies.md explains each key."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    title: str = "Comparison"
    claim: str = ""
    corpus: Literal["phones", "words", "any"] = "any"
    recipe: str | None = None
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)] = 3
    tries: Annotated[int, Field(ge=1, le=100)] = 4
    hours: Annotated[float, Field(gt=0)] | None = None
    search_hours: Annotated[float, Field(gt=0)] | None = None
    speaker_dependent: bool = False
    measure: Literal["cross-entropy", "phone-error-rate", "both"] | None = None
    settings: Settings = {}
    conditions: list[Settings] = []
    vary: Settings = {}
    arms: dict[str, Settings] = {}

    def changed(self, **changes: Any) -> Study:
        """A validated copy with other values. None leaves a key as it is."""
        return _validated(self.model_dump() | {key: value for key, value in changes.items() if value is not None})

    def overridden(self, settings: Settings, vary: Mapping[str, Sequence[Any]], optimizers: Sequence[str]) -> Study:
        """A copy with other `settings`, other values to `vary`, and one more arm per optimizer."""
        settings = with_rule_dotted(settings)
        varied = {key for each in [*self.conditions, self.vary, vary] for key in with_rule_dotted(each)}
        if fixed := [key for key in settings if key in varied and key != "epochs"]:
            raise SettingError(f"The study varies {fixed[0]}, so it cannot be set. Choose its values with --vary.")
        arms = {name: with_rule_dotted(arm) for name, arm in self.arms.items()}
        searched = {key for arm in arms.values() if "search" in arm for key in _crossed(arm["search"])[0]}
        for key, value in settings.items():
            if key in searched:
                raise SettingError(f"The study's arms search for their {key}, so it cannot be set.")
            if len({repr(arm.get(key)) for arm in arms.values()}) > 1 and key != "epochs":
                raise SettingError(f"The study's arms differ in {key}, so it cannot be set for all.")
            arms = {name: arm | {key: value} if key in arm else arm for name, arm in arms.items()}
        merged = with_rule_dotted(self.settings) | settings
        # The study's own rate was chosen for other rules, so a new arm looks for one.
        own_rate = {"rate": None} if "rate" in self.settings and "rate" not in settings.keys() | varied else {}
        arms |= {name: {"optimizer": name} | own_rate for name in optimizers if name not in arms}
        length = {key: settings[key] for key in settings.keys() & {"epochs"}}
        conditions = [each | length if "epochs" in each else each for each in self.conditions]
        return self.changed(
            settings=merged, conditions=conditions, vary=with_rule_dotted(self.vary) | dict(vary), arms=arms
        )

    def narrowed(self, factor: float, of_recipe: Settings) -> Study:
        """A copy with layers `factor` times as wide. `of_recipe` has the widths that are left to the recipe."""
        if not factor > 0:
            raise SettingError(f"--scale-width must be above 0, not {factor:g}.")

        def scaled(widths: Any) -> Any:
            if isinstance(widths, list | tuple):
                return [scaled(each) for each in widths]
            return max(round(widths * factor), 1) if isinstance(widths, int) and widths else widths

        def within(settings: Settings) -> Settings:
            search = {"search": within(settings["search"])} if isinstance(settings.get("search"), dict) else {}
            return settings | search | {key: scaled(settings[key]) for key in _WIDTHS if key in settings}

        return self.changed(
            settings=within({key: of_recipe[key] for key in _WIDTHS} | self.settings),
            conditions=list(map(within, self.conditions)),
            vary=within(self.vary),
            arms={name: within(arm) for name, arm in self.arms.items()},
        )

    def cells(self) -> list[Cell]:
        """List every arm under every condition, with its settings."""
        arms = self.arms or {"": {}}
        conditions = [
            with_rule_dotted(each) | point for each in self.conditions or [{}] for point in _crossed(self.vary)
        ]
        if len(conditions) * len(arms) > MAX_CELLS:
            raise SettingError(f"The study has {len(conditions) * len(arms):,} cells; the limit is {MAX_CELLS:,}.")
        cells = []
        for condition, (name, arm) in itertools.product(conditions, arms.items()):
            own = with_rule_dotted(arm)
            grid = _crossed(own.pop("search")) if "search" in own else []
            searched = grid[0] if grid else {}
            if clash := [key for key in condition if key in own or key in searched]:
                raise SettingError(f"Both the arm {name!r} and the conditions give {clash[0]}.")
            settings = with_rule_dotted(self.settings) | condition | own
            if "seed" in settings:
                raise SettingError("A study takes its seeds in turn. Give their number with --seeds.")
            settings = {key: value for key, value in settings.items() if value is not None}
            cells.append(Cell(describe(condition), name, condition, settings, grid))
        return list({(cell.condition, cell.arm): cell for cell in cells}.values())


def load_study(name_or_file: str | Path | None = None) -> Study:
    """Load a published study by its name, or a study file. None gives the empty study."""
    if name_or_file is None:
        return Study()
    name = str(name_or_file).lower()
    settings = read_toml(name if name in PUBLISHED else name_or_file, PUBLISHED, "study")
    recipe_file = Path(name_or_file).parent / str(settings.get("recipe"))
    return _validated(
        {"title": Path(name_or_file).stem} | settings | ({"recipe": str(recipe_file)} if recipe_file.is_file() else {})
    )


def describe(settings: Settings) -> str:
    """Settings as a short text, such as `rate 0.01, hidden 2×64`."""
    return ", ".join(f"{key.removeprefix('rule.')} {_value_text(value)}" for key, value in settings.items())


def _value_text(value: Any) -> str:
    if isinstance(value, list):
        is_uniform = len(value) > 1 and value.count(value[0]) == len(value)
        return f"{len(value)}×{value[0]}" if is_uniform else "-".join(map(str, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _validated(settings: Settings) -> Study:
    check_names(settings, Study.model_fields, "study key")
    with naming_bad_values():
        return Study.model_validate(settings)


def _crossed(values: Any) -> list[Settings]:
    """Every combination of the listed values."""
    lists = with_rule_dotted(values) if isinstance(values, dict) else {"search": None}
    if unlisted := [key for key, each in lists.items() if not (isinstance(each, list) and each)]:
        raise SettingError(f"{unlisted[0]} needs a list of values to try, such as rate = [0.001, 0.003].")
    points = list(itertools.islice(itertools.product(*lists.values()), MAX_CELLS + 1))
    if len(points) > MAX_CELLS:
        raise SettingError(f"{' and '.join(lists)} give more than the limit of {MAX_CELLS:,} combinations.")
    return [dict(zip(lists, point, strict=True)) for point in points]
