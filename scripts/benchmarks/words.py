"""Word error on real digits, and the time of a default evaluation beside librosa and scikit-learn."""

import json
import sys
from pathlib import Path

from workbench import DATA, SCRATCH, phonepipe, save, timed

DIGITS = DATA / "digits"
SEEDS = 3
REPEATS = 3


def error_rate(*arguments: object) -> float:
    return round(json.loads(phonepipe("words", "evaluate", *arguments, "--json").output)["error_rate"], 1)


def errors(corpus: Path) -> dict[str, object]:
    result: dict[str, object] = {
        front_end: [error_rate(corpus, "--front-end", front_end, "--seed", seed) for seed in range(SEEDS)]
        for front_end in ("lpc", "posteriors")
    }
    return result | {
        "lpc, DTW": error_rate(corpus, "--dtw"),
        "lpc, speaker-dependent": error_rate(corpus, "--speaker-dependent"),
    }


def catalan() -> dict[str, object]:
    cost = phonepipe("words", "demo", "-o", SCRATCH / "words-demo", "--overwrite").cost()
    return {"error_rate": error_rate(DIGITS / "catalan", "--model", SCRATCH / "words-demo"), "demo": cost}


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


save(
    "words",
    {name: errors(DIGITS / name) for name in ("english", "arabic")}
    | {"catalan": catalan(), "time": times(DIGITS / "arabic")},
)
