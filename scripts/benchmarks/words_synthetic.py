"""How a model of synthetic digits hears real ones: its errors, and how many it turns down at each strictness.

The recipe `synthetic` is chosen on English alone. Arabic is a check, and Catalan is the model of `words demo`.
The real digits of another language are the unknown words.
"""

from pathlib import Path

import numpy as np
from rejection import analysed, percent, turned_down
from words import DIGITS
from workbench import SCRATCH, save

import pipeline
from pipeline.api.words import MODEL_TAKES, MODEL_VOICES
from pipeline.datasets.synthetic import CATALAN_DIGITS, Digits, generate_digits
from pipeline.words.front_ends import front_end_of
from pipeline.words.model import WordRecognizer
from pipeline.words.recipe import load_word_recipe
from pipeline.words.templates import Templates

LANGUAGES = {
    "english": Digits("zero one two three four five six seven eight nine", ("en-us", "en", "en-gb-scotland", "en-029")),
    "arabic": Digits("صِفْر وَاحِد اِثْنَان ثَلَاثَة أَرْبَعَة خَمْسَة سِتَّة سَبْعَة ثَمَانِيَة تِسْعَة", ("ar",)),
    "catalan": CATALAN_DIGITS,
}
STRICTNESSES = np.arange(1, 11) / 10


def voices(language: str) -> Path:
    if not (folder := SCRATCH / f"synthetic-{language}").exists():
        takes = MODEL_TAKES if language == "catalan" else 1
        generate_digits(folder, speakers=MODEL_VOICES, takes=takes, digits=LANGUAGES[language])
    return folder


def errors_on(real: Templates, recognizer: WordRecognizer, vocabulary: list[str]) -> float:
    heard = np.array(vocabulary)[recognizer.probabilities(real.values[:, 0]).argmax(axis=1)]
    return percent(heard != [token.clip.word for token in real.tokens])


def measure(language: str, real: dict[str, Templates]) -> dict[str, object]:
    folder = SCRATCH / f"synthetic-{language}-model"
    model = pipeline.train_words(voices(language), folder, recipe="synthetic", strictness=1, overwrite=True).classifier
    tried = {"known": real[language], "unknown": real["english" if language == "arabic" else "arabic"]}
    rejected = {
        f"{strictness:g}": {
            kind: percent(turned_down(model.verifier, each.values[:, 0], strictness)) for kind, each in tried.items()
        }
        for strictness in STRICTNESSES
    }
    return {"error_rate": errors_on(real[language], model.recognizer, model.vocabulary), "rejected": rejected}


if __name__ == "__main__":
    front_end = front_end_of(load_word_recipe("synthetic"), None)
    real = {language: analysed(DIGITS / language, front_end, copies=False) for language in LANGUAGES}
    save("words-synthetic", {language: measure(language, real) for language in LANGUAGES})
