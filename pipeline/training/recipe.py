"""Recipes: every setting of a training run, from a TOML file and overrides."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from pipeline.base.errors import SettingError
from pipeline.base.settings import check_names, naming_bad_values, read_toml, refuse_options, shipped_in
from pipeline.features.config import DEFAULT_FRONT_END, FrontEndConfig
from pipeline.network.initialization import SUITED_TO, Initialization
from pipeline.network.losses import LossName
from pipeline.network.mlp import ActivationName, Architecture
from pipeline.optim import RULES
from pipeline.optim.rule import Rule

SHIPPED = shipped_in(Path(__file__).with_name("recipes"))
SHIPPED_IN_VERSION_1 = shipped_in(Path(__file__).with_name("recipes") / "version-1")
"""A run of format version 1 did not record what was asked for, so these tell which commands would repeat it."""
DEFAULT_RECIPE = "fast"
MAX_WEIGHTS = 500_000_000
FULL_BATCH_ROWS = 1000
"""A larger full batch counts as this many rows, so that one rate serves corpora of any size."""

_RESET_BY: dict[str, dict[str, Any]] = {
    "optimizer": {"rate": "auto", "rule": {}},
    "activation": {"initialization": "auto", "rate": "auto"},
    "quadratic": {"cepstra": 0},
    "epochs": {"min_steps": 0},
}
"""Settings that were chosen for another value of the key, and go back to these when it changes.

Any given number of epochs is meant as it is."""

_Count = Annotated[int, Field(ge=0)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Fraction = Annotated[float, Field(ge=0, lt=1)]


class Recipe(BaseModel):
    """Every setting of a training run; docs/training.md explains each.

    Give a new setting a default here that trains as before, for the runs that were recorded without it.
    The default for new runs belongs in fast.toml.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    seed: _Count
    context: Annotated[int, Field(ge=1)] = 31
    bases: Annotated[int, Field(ge=1)]
    cepstra: _Count
    hidden: tuple[Annotated[int, Field(ge=1)], ...]
    bottlenecks: tuple[_Count, ...]
    stack: tuple[Annotated[int, Field(ge=1, le=100)], ...]
    stack_width: Annotated[int, Field(ge=1)]
    stride: Annotated[int, Field(ge=1, le=5)]
    activation: ActivationName
    quadratic: bool
    recurrent: bool
    neighbour_targets: bool
    hints: Annotated[float, Field(ge=0)]
    initialization: Initialization | Literal["auto"]
    weight_range: Annotated[float, Field(gt=0, le=100)]
    dropout: _Fraction
    tempo: _Fraction
    warp: _Fraction
    mask_bands: _Count
    noise: _Share
    babble: _Share
    reverberation: _Share
    narrowband: _Share
    loss: LossName
    slope_offset: _Share
    optimizer: str
    rate: Annotated[float, Field(gt=0)] | Literal["auto"]
    rule: dict[str, Any]
    batch_size: Annotated[int, Field(ge=0, le=65536)]
    run_length: Annotated[int, Field(ge=1, le=4096)]
    schedule: Literal["warmup-decay", "newbob", "newbob+", "constant", "restarts"]
    epochs: Annotated[float, Field(gt=0)]
    min_steps: _Count
    warmup_steps: _Count
    watch: Literal["dev", "train"]
    halve_below: _Fraction
    stop_below: _Fraction
    min_epochs: _Count
    trial_epochs: _Count
    goal: _Fraction
    blend: bool
    realignments: _Count
    ngram: Literal[2, 3]

    def front_end(self, of_frames: FrontEndConfig) -> FrontEndConfig:
        """Return the front end that puts this recipe's context and bases on frames that were made so."""
        return of_frames.changed(context=self.context, bases=self.bases)

    def architecture(self, inputs: int, outputs: int) -> Architecture:
        architecture = Architecture(
            inputs,
            self.hidden,
            outputs,
            self.activation,
            self.bottlenecks,
            self.stack,
            self.stack_width,
            self.stride,
            output="softmax" if self.loss == "cross-entropy" else "sigmoid",
            quadratic=self.quadratic,
            recurrent=self.recurrent,
        )
        weights = sum(shape.inputs * shape.outputs for shape in architecture.layer_shapes())
        if weights > MAX_WEIGHTS:
            raise SettingError(f"The network {architecture} has {weights:,} weights; the limit is {MAX_WEIGHTS:,}.")
        return architecture

    def update_rule(self) -> Rule:
        return TypeAdapter(RULES[self.optimizer]).validate_python(self.rule)

    def weight_initialization(self) -> Initialization:
        if self.initialization != "auto":
            return self.initialization
        of_method = RULES[self.optimizer].sigmoid_initialization
        return of_method if of_method and self.activation == "sigmoid" else SUITED_TO[self.activation]

    def initial_rate(self, architecture: Architecture) -> float:
        if self.rate == "auto":
            return self.update_rule().default_rate(architecture, self.batch_size or FULL_BATCH_ROWS)
        return self.rate

    def resolved(self, architecture: Architecture) -> dict[str, Any]:
        """The settings with nothing left to a default."""
        return self.model_dump(mode="json") | {
            "initialization": self.weight_initialization(),
            "rate": self.initial_rate(architecture),
            "rule": dataclasses.asdict(self.update_rule()),
        }


class RecipeChoice(NamedTuple):
    """What a user asked for: a shipped recipe, or None for the default, and layers of settings on top of it."""

    base: str | None = None
    layers: tuple[dict[str, Any], ...] = ()
    file: Path | None = None

    def recipe(self, *, adapting: bool = False, shipped: Mapping[str, Path] = SHIPPED) -> Recipe:
        """Fill in what was not asked for from the `shipped` recipes."""
        base = recipe_layers(self.base or default_recipe(adapting=adapting), shipped)
        return layered_recipe([*base, *self.layers], shipped=shipped)


def default_recipe(*, adapting: bool) -> str:
    return "adapt" if adapting else DEFAULT_RECIPE


def choose_recipe(name_or_file: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> RecipeChoice:
    """Read a recipe's name or TOML file, and `overrides`, without filling in any default."""
    given = dict(overrides or {})
    if name_or_file is None or str(name_or_file) in SHIPPED:
        return RecipeChoice(str(name_or_file) if name_or_file else None, (given,))
    own = read_toml(name_or_file, SHIPPED, "recipe")
    base = str(own.pop("base", DEFAULT_RECIPE))
    check_names([base], SHIPPED, "base recipe")
    return RecipeChoice(base, (own, given), Path(name_or_file))


def load_recipe(name_or_file: str | Path = DEFAULT_RECIPE, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A shipped recipe or a TOML file, with `overrides` on top. What a file leaves out comes from its `base`."""
    return choose_recipe(name_or_file, overrides).recipe()


def recipe_layers(name_or_file: str | Path, shipped: Mapping[str, Path] = SHIPPED) -> list[dict[str, Any]]:
    """The settings of a recipe's bases, and then its own."""
    settings = read_toml(name_or_file, shipped, "recipe")
    if "base" not in settings:
        return [settings]
    base = str(settings.pop("base"))
    check_names([base], shipped, "base recipe")
    return [*recipe_layers(base, shipped), settings]


def layered_recipe(
    layers: Iterable[Mapping[str, Any]], usual: Mapping[str, Any] | None = None, shipped: Mapping[str, Path] = SHIPPED
) -> Recipe:
    """The default recipe as `usual` changes it for another task, and then changed by each layer in turn."""
    plain = _settings_in(shipped[DEFAULT_RECIPE])
    defaults = _merged(plain, plain, usual or {})
    settings = functools.reduce(functools.partial(_merged, defaults), layers, defaults)
    refuse_options(key for key in settings if key not in Recipe.model_fields)
    check_names(settings, Recipe.model_fields, "setting")
    with naming_bad_values():
        recipe = Recipe.model_validate(settings)
        check_names([recipe.optimizer], RULES, "optimizer")
        rule_settings = [field.name for field in dataclasses.fields(RULES[recipe.optimizer])]
        check_names(recipe.rule, rule_settings, f"{recipe.optimizer} setting")
        recipe.update_rule()
    recipe.front_end(DEFAULT_FRONT_END)
    if len(recipe.bottlenecks) > len(recipe.hidden) + 1:
        raise SettingError(
            f"bottlenecks has {len(recipe.bottlenecks)} entries, but {len(recipe.hidden)} hidden layers "
            f"leave only {len(recipe.hidden) + 1} places for one."
        )
    if recipe.stack and recipe.run_length <= sum(recipe.stack):
        raise SettingError(
            f"The stacked blocks reach {sum(recipe.stack)} positions to each side, so run_length must be "
            f"longer than that, not {recipe.run_length}."
        )
    if recipe.recurrent and not recipe.hidden:
        raise SettingError("recurrent links the units of the last hidden layer, but hidden is empty.")
    if recipe.quadratic and recipe.cepstra:
        raise SettingError(f"Quadratic units square every feature, so cepstra must be 0, not {recipe.cepstra}.")
    return recipe


@functools.cache
def _settings_in(path: Path) -> dict[str, Any]:
    return read_toml(path, {}, "recipe")


def _merged(defaults: dict[str, Any], settings: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(settings)
    for key, resets in _RESET_BY.items():
        if key in changes and (changes[key] != settings[key] or key == "epochs"):
            merged |= resets
    if changes.get("optimizer", settings["optimizer"]) != settings["optimizer"]:
        merged |= _change_of_method(str(settings["optimizer"]), str(changes["optimizer"]), defaults)
    if isinstance(context := changes.get("context"), int) and isinstance(settings["bases"], int):
        merged["bases"] = min(settings["bases"], max(context, 1))
    if not isinstance(rule := changes.get("rule", {}), dict):
        raise SettingError(f"The setting rule cannot be {rule!r}: it holds the optimizer's settings, such as beta1.")
    return merged | dict(changes) | {"rule": merged["rule"] | rule}


def _change_of_method(old: str, new: str, defaults: dict[str, Any]) -> dict[str, Any]:
    """What the new optimizer brings along. What the old one brought goes back to the default, but for the length."""
    check_names([old, new], RULES, "optimizer")
    undone = {key: defaults[key] for key in RULES[old].recipe_settings if key != "epochs"}
    if RULES[old].sigmoid_initialization != RULES[new].sigmoid_initialization:
        undone["initialization"] = "auto"
    return undone | dict(RULES[new].recipe_settings)
