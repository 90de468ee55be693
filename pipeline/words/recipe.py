"""Word recipes: how clips become features, and the training settings that apply to words."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from pipeline.base.settings import check_names, naming_bad_values, shipped_in
from pipeline.training.recipe import SETTINGS, DecodingSettings, InputSettings, Recipe, layered_recipe, recipe_layers
from pipeline.words.lpc import HIGHEST_ORDER, Coefficients
from pipeline.words.time_axis import TimeAlignment

SHIPPED = shipped_in(Path(__file__).with_name("recipes"))
DEFAULT_RECIPE = "lpc"
FRONT_ENDS = ("lpc", "posteriors")

_FOR_PHONES_ONLY = {*InputSettings.model_fields, *DecodingSettings.model_fields, "neighbour_targets", "blend"}
_FOR_PHONES_ONLY |= {"stack", "stack_width", "stride", "run_length", "blocks", "attention_every", "ctc"}
_FOR_PHONES_ONLY |= {"tempo", "mask_bands", "babble", "reverberation", "narrowband"}

_Count = Annotated[int, Field(ge=0)]
_Share = Annotated[float, Field(ge=0, le=1)]


class Features(BaseModel):
    """The settings that turn a clip into features and judge it; docs/words.md explains each."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    front_end: Literal["lpc", "posteriors"]
    order: Annotated[int, Field(ge=1, le=HIGHEST_ORDER)]
    coefficients: Coefficients
    mel_warp: Annotated[float, Field(ge=0, le=0.6)]
    energy: bool
    mean_removal: _Share
    layer: Literal["hidden", "output"]
    spectrum_weight: Annotated[float, Field(ge=0, le=100)]
    frames: Annotated[int, Field(ge=2, le=100)]
    alignment: TimeAlignment
    temporal_bases: _Count
    frequency_bases: _Count
    joint_bases: _Count
    whiten: bool
    copies: Annotated[int, Field(ge=0, le=100)]
    jitter: Annotated[float, Field(ge=0, le=0.25)]
    warp: Annotated[float, Field(ge=0, le=0.3)]
    colour_db: Annotated[float, Field(ge=0, le=20)]
    noise: _Share
    strictness: Annotated[float, Field(ge=0, le=2)] = 1.0


class WordRecipe(NamedTuple):
    """Every setting of a word model: those of its features, and those of its training."""

    features: Features
    training: Recipe

    def settings(self) -> dict[str, Any]:
        """Return the flat settings, as a recipe file has them."""
        training = {key: value for key, value in self.training.model_dump(mode="json").items() if key in _KEYS}
        return training | self.features.model_dump(mode="json")


_KEYS = [key for key in dict.fromkeys([*Features.model_fields, *SETTINGS]) if key not in _FOR_PHONES_ONLY]


def load_word_recipe(name_or_file: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> WordRecipe:
    """Load a word recipe with `overrides` on top. What it leaves out comes from the recipe of its front end."""
    changes = [*(recipe_layers(name_or_file, SHIPPED) if name_or_file else []), overrides or {}]
    front_ends = [str(layer["front_end"]) for layer in changes if "front_end" in layer]
    check_names(front_ends, FRONT_ENDS, "front end")
    chosen = [DEFAULT_RECIPE, *front_ends][-1]
    layers = [*recipe_layers(DEFAULT_RECIPE, SHIPPED), *recipe_layers(chosen, SHIPPED), *changes]
    check_names((key for layer in layers for key in layer), _KEYS, "word setting")
    with naming_bad_values():
        features = Features.model_validate({key: value for layer in layers for key, value in layer.items()})
    training = [{key: value for key, value in layer.items() if key not in Features.model_fields} for layer in layers]
    return WordRecipe(features, layered_recipe(training[1:], usual=training[0]))
