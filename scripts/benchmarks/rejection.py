"""How often a word model says "not one of my words": to new speakers' known and unknown digits, and to other sounds.

Each speaker is left out in turn, with another three digits left out of training each time.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from sounds import RATE, non_speech
from words import DIGITS, update

from pipeline.audio import array_to_mono, recordings_at
from pipeline.base.messages import SILENT
from pipeline.words.corpus import WordOptions, read_word_corpus
from pipeline.words.front_ends import WordFrontEnd, front_end_of
from pipeline.words.recipe import load_word_recipe
from pipeline.words.rejection import Verifier, sound_templates
from pipeline.words.templates import Templates, make_templates, read_clip

TAKES = 16
SEED = 1
"""The constants were chosen with the sounds of seed 0."""
MODELS = {
    "lpc": ("lpc", None),
    "posteriors": ("posteriors", None),
}


def analysed(corpus: Path, front_end: WordFrontEnd, *, copies: bool = True) -> Templates:
    return make_templates(read_word_corpus(corpus, WordOptions()), front_end, SILENT, copies=copies)


def turned_down(verifier: Verifier, templates: np.ndarray, strictness: float = 1) -> np.ndarray:
    return replace(verifier, threshold=strictness * verifier.threshold).known(templates) < 0.5


def percent(marks: object) -> float:
    return round(100 * float(np.mean(marks)), 1)


def seven_digit_folds(corpus: str, front_end: WordFrontEnd) -> Iterator[tuple[Verifier, dict[str, np.ndarray]]]:
    """Yield a verifier for each speaker, with that speaker's known and unknown words."""
    data, background = analysed(DIGITS / corpus, front_end).labelled(), sound_templates(front_end, 0)
    for speaker in np.unique(data.speakers):
        is_new, is_known = data.speakers == speaker, (data.targets - 3 * speaker) % 10 >= 3
        verifier = Verifier.fit(data, np.flatnonzero(is_known & ~is_new), background, front_end.settings)
        yield verifier, {"known": data.values[is_new & is_known, 0], "unknown": data.values[is_new & ~is_known, 0]}


def measure(recipe: str, phone_model: str | None, noises: Path) -> dict[str, object]:
    front_end, unused = front_end_of(load_word_recipe(recipe), phone_model), np.random.default_rng(0)
    rate, others, result = front_end.sample_rate, defaultdict(list), {}
    sounds = [(kind, array_to_mono(sound, RATE, sample_rate=rate)) for kind, sound in non_speech(TAKES, SEED)]
    sounds += [("recorded", read_clip(file, rate, None)) for file in recordings_at(noises)[4::8]]
    for kind, sound in sounds:
        others[kind].append(front_end.templates(front_end.frames(sound, 0, unused), unused)[0])
    for corpus in ("english", "arabic"):
        rejected = defaultdict(list)
        for verifier, words in seven_digit_folds(corpus, front_end):
            for kind, templates in (words | others).items():
                rejected[kind].extend(turned_down(verifier, np.array(templates)))
        rejected["all synthetic"] = [each for kind in others if kind != "recorded" for each in rejected[kind]]
        result[corpus] = {kind: percent(each) for kind, each in rejected.items()}
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("noises", type=Path, help="A folder of recorded noises, of which every eighth is tried.")
    parser.add_argument("names", nargs="*", default=list(MODELS), help="The rows to measure again; by default all.")
    asked = parser.parse_args()
    update("rejection", {name: measure(*MODELS[name], asked.noises) for name in asked.names})
