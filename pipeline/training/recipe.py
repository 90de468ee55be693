"""Recipes: every setting of a training run, from a TOML file and overrides."""

import dataclasses
import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from pipeline.errors import SettingError
from pipeline.features.context import CONTEXT_FRAMES
from pipeline.formats.text import read_text
from pipeline.network.architecture import ActivationName, Architecture
from pipeline.network.initialization import SUITED_TO, Initialization
from pipeline.network.loss import LossName
from pipeline.optim import RULES
from pipeline.optim.rule import Rule

_SHIPPED = Path(__file__).with_name("recipes")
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
    """docs/training.md explains each setting."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    seed: _Count
    bases: Annotated[int, Field(ge=1, le=CONTEXT_FRAMES)]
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
    trial_epochs: Annotated[int, Field(ge=1)]
    goal: _Fraction
    realignments: _Count
    ngram: Literal[2, 3]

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


def default_recipe(*, adapting: bool) -> str:
    return "adapt" if adapting else DEFAULT_RECIPE


def load_recipe(name_or_file: str | Path = DEFAULT_RECIPE, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A shipped recipe or a TOML file, with `overrides` on top. What a file leaves out comes from its `base`."""
    settings = _merged(_read(name_or_file), overrides or {})
    _check_names(settings, Recipe.model_fields, "setting")
    try:
        recipe = Recipe.model_validate(settings)
        _check_names([recipe.optimizer], RULES, "optimizer")
        rule_settings = [field.name for field in dataclasses.fields(RULES[recipe.optimizer])]
        _check_names(recipe.rule, rule_settings, f"{recipe.optimizer} setting")
        recipe.update_rule()
    except ValidationError as error:
        faults = error.errors()
        name = faults[0]["loc"][0]
        causes = dict.fromkeys(fault["msg"].lower() for fault in faults if fault["loc"][0] == name)
        raise SettingError(f"The setting {name} cannot be {faults[0]['input']!r}: {', or '.join(causes)}.") from None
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


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` as typed on a command line: text needs no quotes, and a list no brackets."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise SettingError(f"--set takes KEY=VALUE, such as dropout=0.1, not {assignment!r}.")
        key = key.replace("-", "_")
        if key in ("hidden", "bottlenecks", "stack"):
            text = f"[{text.strip('[]')}]"
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        if key.startswith("rule."):
            overrides.setdefault("rule", {})[key.removeprefix("rule.")] = value
        else:
            overrides[key] = value
    return overrides


def _read(name_or_file: str | Path) -> dict[str, Any]:
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"))}
    path = shipped.get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        _check_names([str(name_or_file)], shipped, "recipe or recipe file")
    try:
        settings = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SettingError(f"The recipe {path} is not valid TOML: {error}.") from None
    if path == shipped[DEFAULT_RECIPE]:
        return settings
    base = str(settings.pop("base", DEFAULT_RECIPE))
    _check_names([base], shipped, "base recipe")
    return _merged(_read(base), settings)


def _merged(settings: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(settings)
    for key, resets in _RESET_BY.items():
        if key in changes and (changes[key] != settings[key] or key == "epochs"):
            merged |= resets
    if changes.get("optimizer", settings["optimizer"]) != settings["optimizer"]:
        merged |= _change_of_method(str(settings["optimizer"]), str(changes["optimizer"]))
    if not isinstance(rule := changes.get("rule", {}), dict):
        raise SettingError(f"The setting rule cannot be {rule!r}: it holds the optimizer's settings, such as beta1.")
    return merged | dict(changes) | {"rule": merged["rule"] | rule}


def _change_of_method(old: str, new: str) -> dict[str, Any]:
    """What the new optimizer brings along. What the old one brought goes back to the default, but for the length."""
    _check_names([old, new], RULES, "optimizer")
    defaults = _read(DEFAULT_RECIPE)
    undone = {key: defaults[key] for key in RULES[old].recipe_settings if key != "epochs"}
    if RULES[old].sigmoid_initialization != RULES[new].sigmoid_initialization:
        undone["initialization"] = "auto"
    return undone | dict(RULES[new].recipe_settings)


def _check_names(names: Iterable[str], known: Iterable[str], kind: str) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean {nearest[0]}?" if nearest else f"There are: {', '.join(known) or 'none'}."
            raise SettingError(f"There is no {kind} {name!r}. {advice}")
