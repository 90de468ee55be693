"""Guessed pronunciations against CMUdict's, and phone edges in languages that the bundled model has never heard.

The argument is `dev`, on which settings are chosen, or `test`, the default.
"""

import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from workbench import DATA, save

import pipeline
from pipeline.base.segments import Segment
from pipeline.formats import textgrid
from pipeline.text.guessing import Guesser
from pipeline.text.lexicon import Lexicon

PART = sys.argv[1] if sys.argv[1:] else "test"


def guessing() -> dict[str, float]:
    """A twentieth of the words is `test`, another is `dev`, and the guesser learns from the rest."""
    entries = Lexicon.load().entries
    twentieth = {word: zlib.crc32(word.encode()) % 20 for word in entries}
    began = time.process_time()
    guesser = Guesser.learn((word, phones) for word in entries if twentieth[word] > 1 for phones in entries[word])
    learned = time.process_time()
    words = [word for word in entries if twentieth[word] == ("test", "dev").index(PART)]
    guesses = guesser.guess(words)

    def wrong(stress: str) -> float:
        def plain(phones: tuple[str, ...]) -> list[str]:
            return [phone.rstrip(stress) for phone in phones]

        right = [plain(next(iter(guesses.get(word, [()])))) in map(plain, entries[word]) for word in words]
        return round(100 - 100 * np.mean(right), 1)

    return {
        "words": len(words),
        "wrong_without_stress": wrong("012"),
        "wrong_with_stress": wrong(""),
        "cpu_seconds_to_learn": round(learned - began, 1),
        "words_per_cpu_second": round(len(words) / (time.process_time() - learned)),
    }


def voxangeles_words(part: str) -> Iterator[tuple[str, Path, list[Segment]]]:
    """The language, recording and phones of each word, in every second language of VoxAngeles."""
    for language in sorted((DATA / "voxangeles").iterdir())[("dev", "test").index(part) :: 2]:
        for path in sorted(language.glob("*.TextGrid")):
            [tier] = [tier for tier in textgrid.read(path).tiers if tier.name == "phones"]
            yield language.name, path.with_suffix(".flac"), [phone for phone in tier.segments if phone.label.strip()]


def other_languages() -> dict[str, object]:
    """Words aligned from their IPA phone strings. Both edges of each phone count."""
    model, errors, lost = pipeline.load(), {}, 0
    for language, path, reference in voxangeles_words(PART):
        aligned = model.align(path, " ".join(phone.label for phone in reference), transcripts="phones").words
        edges = [np.array([(phone.start_s, phone.end_s) for phone in each]) for each in (reference, aligned)]
        # A word that does not come back whole counts as wrong at every edge.
        is_whole = len(aligned) == len(reference)
        lost += not is_whole
        missed = np.abs(edges[0] - edges[1]) if is_whole else np.full(edges[0].shape, np.inf)
        errors.setdefault(language, []).extend(1000 * missed.ravel())
    every = np.concatenate(list(errors.values()))
    return {
        "edges": len(every),
        "within_25_ms": round(100 * np.mean(every <= 25), 1),
        "median_ms": round(np.median(every), 1),
        "words_not_whole": lost,
        "by_language": {name: round(100 * np.mean(np.array(each) <= 25), 1) for name, each in errors.items()},
    }


if __name__ == "__main__":
    result = {"guessing": guessing(), "voxangeles": other_languages()}
    save("pronunciations", result) if PART == "test" else print(result)
