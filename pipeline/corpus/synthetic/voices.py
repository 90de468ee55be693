"""The espeak-ng voices that stand in for speakers."""

import random

from pipeline.corpus.synthetic.espeak import Voice
from pipeline.errors import SettingError

_LANGUAGE_CODES = {"english": "en-us", "catalan": "ca"}

VARIANTS = (
    "m1", "f1", "m3", "Annie", "klatt", "linda", "m4", "steph", "Andy", "belinda", "m5", "Andrea", "adam",
    "aunty", "m6", "anika", "Denis", "steph2", "m7", "grandma", "Michael", "steph3", "klatt2", "m8", "Alex",
    "benjamin", "boris", "Diogo", "david", "Gene", "grandpa", "gustave", "Henrique", "Hugo", "ian", "iven3",
    "john", "Lee", "marcelo", "Mario", "max", "michel", "miguel", "Mike", "Nguyen", "norbert", "pedro",
    "quincy", "rob", "robert", "sandro", "shelby", "travis", "victor", "zac", "edward",
)  # fmt: skip
"""Male and female voices alternate while they last. None has an echo, which would blur the phone times."""


def choose_voices(language: str, count: int, rng: random.Random) -> list[Voice]:
    """Each speaker has a variant of its own, so that a held-out one is really new."""
    if not 1 <= count <= len(VARIANTS):
        raise SettingError(f"A synthetic corpus can have 1 to {len(VARIANTS)} speakers, not {count}.")
    return [
        Voice(
            _LANGUAGE_CODES[language],
            variant,
            words_per_minute=rng.randint(155, 195),
            pitch=rng.randint(40, 60),
        )
        for variant in VARIANTS[:count]
    ]
