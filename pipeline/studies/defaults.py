"""The shipped recipes as they were when a study began, so that a new release leaves its runs alone."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel

from pipeline.base.settings import read_toml, with_rule_nested
from pipeline.studies.study import Settings
from pipeline.training import recipe as phone_recipes
from pipeline.training.recipe import Recipe, layered_recipe
from pipeline.words import recipe as word_recipes
from pipeline.words.recipe import Features, WordRecipe

_VERSION_1 = Path(__file__).with_name("version_1_defaults.json")


class Defaults(BaseModel):
    """`phonepipe` is the release. `phones` and `words` hold its recipe files by name, and `usual` its default one."""

    phonepipe: str
    usual: str
    phones: dict[str, Settings]
    words: dict[str, Settings]

    @classmethod
    def current(cls) -> "Defaults":
        phones, words = (
            {name: read_toml(name, shipped, "recipe") for name in shipped}
            for shipped in (phone_recipes.SHIPPED, word_recipes.SHIPPED)
        )
        return cls(phonepipe=version("phonepipe"), usual=phone_recipes.DEFAULT_RECIPE, phones=phones, words=words)

    @classmethod
    def of_version_1(cls) -> "Defaults":
        """Studies of format version 1 did not record theirs."""
        return cls.model_validate_json(_VERSION_1.read_bytes())

    def phone_recipe(self, name: str | None, settings: Settings) -> Recipe:
        layers = _layers(name or self.usual, self.phones, phone_recipes.SHIPPED)
        return layered_recipe([*layers, with_rule_nested(settings)], usual=self.phones[self.usual])

    def word_recipe(self, name: str | None, settings: Settings) -> WordRecipe:
        nested = with_rule_nested(settings)
        today = word_recipes.load_word_recipe(name, nested).features
        names = filter(None, (word_recipes.DEFAULT_RECIPE, today.front_end, name))
        layers = [*(layer for each in names for layer in _layers(each, self.words, word_recipes.SHIPPED)), nested]
        features = today.model_dump() | {key: value for layer in layers for key, value in layer.items()}
        first, *others = ({k: v for k, v in layer.items() if k not in Features.model_fields} for layer in layers)
        usual = layered_recipe([first], usual=self.phones[self.usual]).model_dump()
        return WordRecipe(Features.model_validate(features), layered_recipe(others, usual=usual))

    def identifying(self, resolved: BaseModel, name: str | None, settings: Settings) -> Settings:
        """The settings in `resolved` but those that later releases added, unless the study gives them itself."""
        known = {*self.phones[self.usual], *self.words[word_recipes.DEFAULT_RECIPE], *settings}
        if name and name not in self.phones | self.words:
            known.update(read_toml(name, word_recipes.SHIPPED | phone_recipes.SHIPPED, "recipe"))
        return {key: value for key, value in resolved.model_dump(mode="json").items() if key in known}


def _layers(name: str, kept: Mapping[str, Settings], shipped: Mapping[str, Path]) -> list[Settings]:
    """The settings of a recipe's bases and its own, from `kept` where it has them."""
    if name not in kept:
        phone_recipes.recipe_layers(name, shipped)  # Names what is wrong with a user's file.
    settings = dict(kept[name] if name in kept else read_toml(name, shipped, "recipe"))
    base = settings.pop("base", None)
    return [*(_layers(base, kept, shipped) if base else []), settings]
