"""The shipped recipes as they were when a study began, so that a new release leaves its runs alone."""

from importlib.metadata import version

from pydantic import BaseModel

from pipeline.base.settings import read_toml, with_rule_nested
from pipeline.features.config import FeatureSource
from pipeline.studies.study import Settings
from pipeline.training import recipe as phone_recipes
from pipeline.training.recipe import Recipe, default_recipe, layered_recipe, recipe_layers, suited_to, version_1_recipes
from pipeline.words import recipe as word_recipes
from pipeline.words.recipe import Features, WordRecipe


class Defaults(BaseModel):
    """One release's recipes.

    `phonepipe` is the release. `phones` and `words` hold its recipe files by name, and `usual` its default one.
    `rules` has, by optimizer, the settings that it has brought along only since then, as they were.
    """

    phonepipe: str
    usual: str
    phones: dict[str, Settings]
    words: dict[str, Settings]
    rules: dict[str, Settings] = {}

    @classmethod
    def current(cls) -> Defaults:
        """Read the recipes of this release."""
        phones, words = (
            {name: read_toml(name, shipped, "recipe") for name in shipped}
            for shipped in (phone_recipes.SHIPPED, word_recipes.SHIPPED)
        )
        return cls(phonepipe=version("phonepipe"), usual=phone_recipes.DEFAULT_RECIPE, phones=phones, words=words)

    @classmethod
    def of_version_1(cls) -> Defaults:
        """Return the recipes for a study of format version 1, which did not record them."""
        return cls.model_validate(version_1_recipes() | {"rules": {"ambp": {"weight_range": 0.3}}})

    def phone_recipe(self, name: str | None, settings: Settings, source: FeatureSource | None = None) -> Recipe:
        """Build a phone recipe as that release would have, for log-Mel frames or the features of a `source`."""
        usual = default_recipe(adapting=False, source=source) if source else self.usual
        layers = [*recipe_layers(name or usual, kept=self.phones), suited_to(source)]
        return layered_recipe(self._as_then([*layers, with_rule_nested(settings)]), usual=self.phones[self.usual])

    def word_recipe(self, name: str | None, settings: Settings) -> WordRecipe:
        """Build a word recipe as that release would have."""
        nested = with_rule_nested(settings)
        today = word_recipes.load_word_recipe(name, nested).features
        names = filter(None, (word_recipes.DEFAULT_RECIPE, today.front_end, name))
        layers = [*(layer for each in names for layer in recipe_layers(each, word_recipes.SHIPPED, self.words)), nested]
        features = today.model_dump() | {key: value for layer in layers for key, value in layer.items()}
        first, *others = ({k: v for k, v in layer.items() if k not in Features.model_fields} for layer in layers)
        usual = layered_recipe([first], usual=self.phones[self.usual]).model_dump()
        return WordRecipe(Features.model_validate(features), layered_recipe(self._as_then(others), usual=usual))

    def _as_then(self, layers: list[Settings]) -> list[Settings]:
        given = {key: value for layer in layers for key, value in layer.items()}
        earlier = self.rules.get(str(given.get("optimizer")), {})
        return [*layers, {key: given.get(key, value) for key, value in earlier.items()}]

    def identifying(self, resolved: BaseModel, name: str | None, settings: Settings) -> Settings:
        """Return the settings that identify a run: all but those of later releases that the study does not give."""
        known = {*self.phones[self.usual], *self.words[word_recipes.DEFAULT_RECIPE], *settings}
        if name and name not in self.phones | self.words:
            known.update(read_toml(name, word_recipes.SHIPPED | phone_recipes.SHIPPED, "recipe"))
        if isinstance(resolved, Recipe):
            # A later phone setting, such as `copies`, may share its name with one of a word's features.
            known -= Features.model_fields.keys() - self.phones[self.usual].keys()
        return {key: value for key, value in resolved.model_dump(mode="json").items() if key in known}
