"""Choose the settings of the word recipes `posteriors` and `synthetic`, on English digits alone, one at a time.

Name the phone models whose mean error chooses for `posteriors`; by default both bundled ones.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from rejection import analysed, percent, seven_digit_folds, turned_down
from words import DIGITS
from words_synthetic import errors_on, voices
from workbench import save

from pipeline.base.messages import SILENT
from pipeline.words.evaluation import cross_validate
from pipeline.words.front_ends import CEPSTRA, front_end_of
from pipeline.words.model import fit_recognizer
from pipeline.words.recipe import WordRecipe, load_word_recipe
from pipeline.words.templates import Fold, Templates

CANDIDATES = {
    "posteriors": {
        "spectrum_weight": [0.0, 0.25, 0.75, 1.5, 3.0],
        "temporal_bases": [2, 3, 5],
        "frequency_bases": [32, 96, 192],
        "hidden": [[], [128]],
    },
    "synthetic": {
        "layer": ["hidden", "output"],
        "spectrum_weight": [0.0, 0.25, 0.75],
        "temporal_bases": [2, 3, 5],
        "rate": [0.0003, 0.001, 0.003],
        "rule": [{"weight_decay": decay} for decay in (3.0, 30.0, 100.0)],
    },
}
LEAST_GAIN = 0.3
"""Points of error that a change must save; seeds differ by about as much."""
STRICTNESSES = np.arange(7, 14) / 10
PHONE_MODELS = sys.argv[1:] or ["english"]


@cache
def with_spectrum(recipe: str, layer: str, phone_model: str, is_real: bool) -> Templates:
    front_end = front_end_of(load_word_recipe(recipe, {"layer": layer, "spectrum_weight": 1}), phone_model)
    return analysed(DIGITS / "english" if is_real else voices("english"), front_end, copies=not is_real)


def templates(name: str, recipe: WordRecipe, phone_model: str, *, is_real: bool) -> Templates:
    """Weigh the spectrum anew, which spares running the phone model again."""
    full = with_spectrum(name, recipe.features.layer, phone_model, is_real)
    values, weight = full.values.copy(), recipe.features.spectrum_weight
    values[..., -CEPSTRA:] *= weight
    return replace(full, values=values if weight else values[..., :-CEPSTRA])


def over_speakers(recipe: WordRecipe) -> float:
    corpora = (templates("posteriors", recipe, model, is_real=True) for model in PHONE_MODELS)
    scores = (cross_validate(each, recipe, SILENT, speaker_dependent=False) for each in corpora)
    return round(float(np.mean([each.error_rate for each in scores])), 2)


def from_synthetic(recipe: WordRecipe) -> float:
    heard, real = (templates("synthetic", recipe, "english", is_real=each) for each in (False, True))
    rows = np.arange(len(heard.tokens))
    fitted = fit_recognizer(heard.labelled(), Fold(rows, rows[:0], rows[:0]), recipe)
    return errors_on(real, fitted.recognizer, heard.vocabulary)


def search(name: str, error_of: Callable[[WordRecipe], float]) -> dict:
    shipped = load_word_recipe(name)
    chosen = {key: shipped.settings()[key] for key in CANDIDATES[name]}
    lowest, tried = error_of(shipped), {}
    for key, values in CANDIDATES[name].items():
        errors = [
            lowest if each == chosen[key] else error_of(load_word_recipe(name, chosen | {key: each})) for each in values
        ]
        tried[key] = dict(zip(map(str, values), errors, strict=True))
        if min(errors) <= lowest - LEAST_GAIN:
            lowest, chosen[key] = min(errors), values[np.argmin(errors)]
    return {"chosen": chosen, "error_rate": lowest, "tried": tried}


def known_turned_down(settings: dict) -> dict[str, float]:
    """The percentage of new speakers' known words at each strictness, for the phone model that turns down most."""
    recipe = load_word_recipe("posteriors", settings | {"strictness": 1})
    by_model = [list(seven_digit_folds("english", front_end_of(recipe, model))) for model in PHONE_MODELS]
    return {
        f"{strictness:g}": max(
            percent(np.concatenate([turned_down(verifier, words["known"], strictness) for verifier, words in folds]))
            for folds in by_model
        )
        for strictness in STRICTNESSES
    }


if __name__ == "__main__":
    posteriors = search("posteriors", over_speakers)
    posteriors |= {"phone models": PHONE_MODELS, "known turned down": known_turned_down(posteriors["chosen"])}
    save("words-search", {"posteriors": posteriors, "synthetic": search("synthetic", from_synthetic)})
