"""Recipes: every setting of a training run, from a TOML file and overrides."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    model_serializer,
    model_validator,
)

from pipeline.base.errors import SettingError
from pipeline.base.messages import some
from pipeline.base.settings import check_names, naming_bad_values, read_toml, refuse_options, shipped_in
from pipeline.features.config import DEFAULT_FRONT_END, FeatureSource, FrontEndConfig
from pipeline.network.initialization import SUITED_TO, Initialization
from pipeline.network.layers import ACTIVATIONS, Layer, Sigmoid
from pipeline.network.losses import ClassLoss, CrossEntropy, LossName, SigmoidLoss
from pipeline.network.mlp import ActivationName, Architecture
from pipeline.network.sequence import FILTER_TAPS
from pipeline.optim import RULES
from pipeline.optim.rule import Rule

SHIPPED = shipped_in(Path(__file__).with_name("recipes"))
DEFAULT_RECIPE = "fast"
MAX_WEIGHTS = 500_000_000
FULL_BATCH_ROWS = 1000
"""A larger full batch counts as this many rows, so that one rate serves corpora of any size."""

_MEL_ONLY = ("cepstra", "warp", "mask_bands", "noise", "babble", "reverberation", "narrowband")
_WIDEST_WITH_CONTEXT = 128
"""Wider features come from a network, and bring their own context."""

_RESET_BY: dict[str, dict[str, Any]] = {
    "optimizer": {"rate": "auto", "rule": {}},
    "activation": {"initialization": "auto", "rate": "auto"},
    "quadratic": {"cepstra": 0},
    "epochs": {"min_steps": 0},
}
"""Settings that were chosen for another value of the key, and go back to these when it changes.

Any given number of epochs is meant as it is."""

ScheduleName = Literal["warmup-decay", "newbob", "newbob+", "constant", "restarts"]
_Count = Annotated[int, Field(ge=0)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Fraction = Annotated[float, Field(ge=0, lt=1)]


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class InputSettings(_Settings):
    """How stored frames become the network's inputs."""

    context: Annotated[int, Field(ge=1)] = 31
    bases: Annotated[int, Field(ge=1)]
    cepstra: _Count


class NetworkSettings(_Settings):
    """The network's layers, as `Architecture` describes them."""

    hidden: tuple[Annotated[int, Field(ge=1)], ...]
    bottlenecks: tuple[_Count, ...]
    stack: tuple[Annotated[int, Field(ge=1, le=100)], ...]
    stack_width: Annotated[int, Field(ge=1)]
    stride: Annotated[int, Field(ge=1, le=5)]
    activation: ActivationName
    quadratic: bool
    recurrent: bool
    blocks: Annotated[int, Field(ge=0, le=100)] = 0
    attention_every: _Count = 0


class TargetSettings(_Settings):
    """The heads that are trained beside the classifier's."""

    neighbour_targets: bool
    hints: Annotated[float, Field(ge=0)]
    teacher_share: _Share = 0.5
    ctc: Annotated[float, Field(ge=0)] = 0.0


class WeightSettings(_Settings):
    """How the starting weights are drawn."""

    initialization: Initialization | Literal["auto"]
    weight_range: Annotated[float, Field(gt=0, le=100)]


class AugmentationSettings(_Settings):
    """The random changes to the hidden units, to each run of frames and to each utterance's recording."""

    dropout: _Fraction
    tempo: _Fraction
    warp: _Fraction
    mask_bands: _Count
    noise: _Share
    babble: _Share
    reverberation: _Share
    narrowband: _Share
    copies: Annotated[int, Field(ge=0, le=100)] = 0


class OptimizationSettings(_Settings):
    """What one step does: its loss, its update rule and its batch."""

    loss: LossName
    slope_offset: _Share
    optimizer: str
    rate: Annotated[float, Field(gt=0)] | Literal["auto"]
    rule: dict[str, Any]
    batch_size: Annotated[int, Field(ge=0, le=65536)]
    run_length: Annotated[int, Field(ge=1, le=4096)]
    precision: Literal["float32", "bfloat16"] = "float32"


class ScheduleSettings(_Settings):
    """How the rate changes, and when training ends."""

    name: ScheduleName = Field(alias="schedule")
    epochs: Annotated[float, Field(gt=0)]
    min_steps: _Count
    warmup_steps: _Count
    watch: Literal["dev", "train"]
    halve_below: _Fraction
    stop_below: _Fraction
    min_epochs: _Count
    trial_epochs: _Count
    goal: _Fraction


class DecodingSettings(_Settings):
    """The searches before and after the network's training: alignment of transcripts, and recognition."""

    realignments: _Count
    ngram: Literal[2, 3]


class Recipe(_Settings):
    """Every setting of a training run, in groups; docs/training.md explains each.

    Users and files know the settings by flat keys, so `model_validate` takes those and `model_dump` gives them.
    Give a new setting a default in its group that trains as before, for the runs that were recorded without it.
    The default for new runs belongs in fast.toml.

    Example:
        >>> recipe = load_recipe("classic", {"epochs": 5})
        >>> recipe.network.hidden, recipe.schedule.epochs, recipe.model_dump()["schedule"]
        ((1024, 1024, 1024), 5.0, 'newbob')
    """

    seed: _Count
    inputs: InputSettings
    network: NetworkSettings
    targets: TargetSettings
    weights: WeightSettings
    augmentation: AugmentationSettings
    optimization: OptimizationSettings
    schedule: ScheduleSettings
    blend: bool
    decoding: DecodingSettings

    @model_validator(mode="before")
    @classmethod
    def _grouped(cls, flat: Mapping[str, Any]) -> dict[str, Any]:
        return {**flat, **{name: group.model_validate(flat) for name, group in _GROUPS.items()}}

    @model_serializer(mode="wrap")
    def _flat(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for name, value in dump(self).items():
            flat |= value if name in _GROUPS else {name: value}
        return {"schedule" if key == "name" else key: value for key, value in flat.items()}

    def changed(self, **settings: Any) -> Recipe:
        """Return a copy with just these settings replaced."""
        return Recipe.model_validate(self.model_dump() | settings)

    def front_end(self, of_frames: FrontEndConfig) -> FrontEndConfig:
        """Return the front end that puts this recipe's context and bases on frames that were made so."""
        if of_frames.source and (
            asked := [key for key, value in self.model_dump().items() if value and key in _MEL_ONLY]
        ):
            raise SettingError(f"{some(asked)} can only be set for log-Mel frames, not for {of_frames.source}.")
        return of_frames.changed(context=self.inputs.context, bases=self.inputs.bases)

    def architecture(self, inputs: int, outputs: int) -> Architecture:
        """Return the shape of the classifier for that many features and classes, unless it is too large."""
        architecture = Architecture(inputs, outputs=outputs, output=self.class_loss().output, **dict(self.network))
        weights = sum(shape.inputs * shape.outputs for shape in architecture.layer_shapes())
        if weights > MAX_WEIGHTS:
            raise SettingError(f"The network {architecture} has {weights:,} weights; the limit is {MAX_WEIGHTS:,}.")
        return architecture

    def activation_layer(self) -> Layer:
        """Return the hidden units' activation as training uses it."""
        name = self.network.activation
        return Sigmoid(self.optimization.slope_offset) if name == "sigmoid" else ACTIVATIONS[name]

    def class_loss(self) -> ClassLoss:
        """Return the loss for targets that name one class each."""
        name = self.optimization.loss
        return CrossEntropy() if name == "cross-entropy" else SigmoidLoss(name, self.optimization.slope_offset)

    def update_rule(self) -> Rule:
        """Return the optimizer with its own settings."""
        return TypeAdapter(RULES[self.optimization.optimizer]).validate_python(self.optimization.rule)

    def weight_initialization(self) -> Initialization:
        """Return the way to draw the starting weights, with `auto` resolved."""
        if self.weights.initialization != "auto":
            return self.weights.initialization
        of_method, activation = RULES[self.optimization.optimizer].sigmoid_initialization, self.network.activation
        return of_method if of_method and activation == "sigmoid" else SUITED_TO[activation]

    def initial_rate(self, architecture: Architecture) -> float:
        """Return the learning rate that the schedule starts from, with `auto` resolved."""
        if self.optimization.rate == "auto":
            return self.update_rule().default_rate(architecture, self.optimization.batch_size or FULL_BATCH_ROWS)
        return self.optimization.rate

    def resolved(self, architecture: Architecture) -> dict[str, Any]:
        """Return the flat settings with nothing left to a default."""
        return self.model_dump(mode="json") | {
            "initialization": self.weight_initialization(),
            "rate": self.initial_rate(architecture),
            "rule": dataclasses.asdict(self.update_rule()),
        }


_GROUPS = {
    name: field.annotation
    for name, field in Recipe.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, _Settings)
}
SETTINGS = [
    field.alias or key
    for name, own in Recipe.model_fields.items()
    for key, field in (_GROUPS[name].model_fields if name in _GROUPS else {name: own}).items()
]
"""The flat keys of all settings."""


Kept = Mapping[str, Mapping[str, Any]]
"""The contents of another release's recipe files, by name."""
_NONE_KEPT: Kept = {}


class RecipeChoice(NamedTuple):
    """What a user asked for: a shipped recipe, or None for the default, and layers of settings on top of it."""

    base: str | None = None
    layers: tuple[dict[str, Any], ...] = ()
    file: Path | None = None

    def recipe(self, *, adapting: bool = False, kept: Kept = _NONE_KEPT, source: FeatureSource | None = None) -> Recipe:
        """Fill in what was not asked for from the shipped recipes, or from those `kept` of another release."""
        base = recipe_layers(self.base or default_recipe(adapting=adapting, source=source), kept=kept)
        return layered_recipe([*base, suited_to(source), *self.layers], kept=kept)


@functools.cache
def version_1_recipes() -> dict[str, Any]:
    """Read the recipes for `phones` and `words` of the release that wrote format version 1. They must never change.

    Its runs and studies did not record their defaults, so these tell which commands would repeat them.
    """
    return dict(json.loads((Path(__file__).with_name("recipes") / "version-1.json").read_bytes()))


def default_recipe(*, adapting: bool, source: FeatureSource | None = None) -> str:
    """Name the recipe that applies when none is chosen, for log-Mel frames or the features of a `source`."""
    return "adapt" if adapting else "encoder" if "context" in suited_to(source) else DEFAULT_RECIPE


def suited_to(source: FeatureSource | None) -> dict[str, Any]:
    """Return the settings with which a shipped recipe suits other features than log-Mel frames."""
    if source is None:
        return {}
    has_own_context = source.encoder or source.width > _WIDEST_WITH_CONTEXT
    return dict.fromkeys(_MEL_ONLY, 0) | ({"context": 1} if has_own_context else {})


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
    """Load a shipped recipe or a TOML file, with `overrides` on top. What a file leaves out comes from its `base`."""
    return choose_recipe(name_or_file, overrides).recipe()


def recipe_layers(
    name_or_file: str | Path, shipped: Mapping[str, Path] = SHIPPED, kept: Kept = _NONE_KEPT
) -> list[dict[str, Any]]:
    """Read the settings of a recipe's bases, and then its own. A `kept` recipe takes the place of a shipped one."""
    settings = dict(kept.get(str(name_or_file)) or read_toml(name_or_file, shipped, "recipe"))
    if "base" not in settings:
        return [settings]
    base = str(settings.pop("base"))
    check_names([base], {**shipped, **kept}, "base recipe")
    return [*recipe_layers(base, shipped, kept), settings]


def layered_recipe(
    layers: Iterable[Mapping[str, Any]], usual: Mapping[str, Any] | None = None, kept: Kept = _NONE_KEPT
) -> Recipe:
    """Build and check a recipe: the default one, as `usual` changes it for another task, and then each layer."""
    plain = dict(kept.get(DEFAULT_RECIPE) or _settings_in(SHIPPED[DEFAULT_RECIPE]))
    defaults = _merged(plain, plain, usual or {})
    settings = functools.reduce(functools.partial(_merged, defaults), layers, defaults)
    refuse_options(key for key in settings if key not in SETTINGS)
    check_names(settings, SETTINGS, "setting")
    with naming_bad_values():
        recipe = Recipe.model_validate(settings)
        network, optimization = recipe.network, recipe.optimization
        check_names([optimization.optimizer], RULES, "optimizer")
        rule_settings = [field.name for field in dataclasses.fields(RULES[optimization.optimizer])]
        check_names(optimization.rule, rule_settings, f"{optimization.optimizer} setting")
        recipe.update_rule()
    recipe.front_end(DEFAULT_FRONT_END)
    if len(network.bottlenecks) > len(network.hidden) + 1:
        raise SettingError(
            f"bottlenecks has {len(network.bottlenecks)} entries, but {len(network.hidden)} hidden layers "
            f"leave only {len(network.hidden) + 1} places for one."
        )
    if network.stack and optimization.run_length <= sum(network.stack):
        raise SettingError(
            f"The stacked blocks reach {sum(network.stack)} positions to each side, so run_length must be "
            f"longer than that, not {optimization.run_length}."
        )
    if (network.blocks or recipe.targets.ctc) and optimization.run_length < FILTER_TAPS:
        raise SettingError(
            f"Gated blocks and ctc work on runs of positions, so run_length must be at least {FILTER_TAPS}, "
            f"not {optimization.run_length}."
        )
    if network.blocks and not network.hidden:
        raise SettingError("Gated blocks are as wide as the last hidden layer, but hidden is empty.")
    if network.recurrent and not network.hidden:
        raise SettingError("recurrent links the units of the last hidden layer, but hidden is empty.")
    if network.quadratic and (cepstra := recipe.inputs.cepstra):
        raise SettingError(f"Quadratic units square every feature, so cepstra must be 0, not {cepstra}.")
    return recipe


@functools.cache
def _settings_in(path: Path) -> dict[str, Any]:
    return read_toml(path, {}, "recipe")


def _merged(defaults: dict[str, Any], settings: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply one layer of changes, after resetting the settings that were chosen for the values it replaces."""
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
    """Return the settings that the new optimizer brings, and the defaults for those of the old one but `epochs`."""
    check_names([old, new], RULES, "optimizer")
    undone = {key: defaults[key] for key in RULES[old].recipe_settings if key != "epochs"}
    if RULES[old].sigmoid_initialization != RULES[new].sigmoid_initialization:
        undone["initialization"] = "auto"
    return undone | dict(RULES[new].recipe_settings)
