"""Word error on real digits, and the time of a default evaluation beside librosa and scikit-learn.

Name the parts to measure again; by default all.
"""

import json
import sys
from functools import partial
from pathlib import Path

from workbench import DATA, RESULTS, phonepipe, save, timed

import pipeline

DIGITS = DATA / "digits"
SEEDS = 3
REPEATS = 3


def update(name: str, parts: dict[str, object]) -> None:
    """Replace these parts of a result file."""
    save(name, json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8")) | parts)


def errors(seeds: int = SEEDS, **options: object) -> dict[str, list[float]]:
    return {
        corpus: [
            round(pipeline.evaluate_words(DIGITS / corpus, **options, seed=seed).error_rate, 1) for seed in range(seeds)
        ]
        for corpus in ("english", "arabic")
    }


def times(corpus: Path) -> dict[str, object]:
    """The best of a few whole processes, so that both sides have their compiled code cached."""
    peer = [sys.executable, Path(__file__).with_name("words_peer.py"), corpus]
    commands = {
        "phonepipe": lambda: phonepipe("words", "evaluate", corpus),
        "peer": lambda: timed([*peer, "--copies"]),
        "peer without copies": lambda: timed(peer),
    }
    best = {name: min(command() for _ in range(REPEATS)) for name, command in commands.items()}
    peer_errors = {f"{name}, error": float(best[name].output) for name in list(best)[1:]}
    return {name: each.cost() for name, each in best.items()} | peer_errors


PARTS = {
    "lpc": errors,
    "posteriors": partial(errors, front_end="posteriors"),
    "lpc, DTW": partial(errors, 1, dtw=True),
    "lpc, speaker-dependent": partial(errors, 1, speaker_dependent=True),
    "time": partial(times, DIGITS / "arabic"),
}

if __name__ == "__main__":
    update("words", {name: PARTS[name]() for name in sys.argv[1:] or PARTS})
