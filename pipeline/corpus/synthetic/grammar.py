"""Random sentences from the grammars that lie beside this file."""

import random
import re
import tomllib
from collections.abc import Iterator
from importlib.resources import files


def sentences(language: str, rng: random.Random) -> Iterator[str]:
    """Yield sentences without end, and none twice."""
    grammar = tomllib.loads(files(__package__).joinpath(f"{language}.toml").read_text(encoding="utf-8"))
    rules = {name: [choice.strip() for choice in choices.split("|")] for name, choices in grammar.items()}

    def expand(name: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda slot: expand(slot[1]), rng.choice(rules[name]))

    seen = set()
    while True:
        sentence = expand("sentence")
        if sentence not in seen:
            seen.add(sentence)
            yield sentence[0].upper() + sentence[1:]
