"""How often a word model says "not one of my words": to new speakers' known and unknown digits, and to other sounds.

Each speaker is left out in turn, with another three digits left out of training each time. A folder of recorded
noises may be named as the argument; every eighth file in it is tried.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from sounds import RATE, non_speech
from workbench import DATA, save

from pipeline.audio import array_to_mono, recordings_at
from pipeline.base.messages import SILENT
from pipeline.words.corpus import WordOptions, read_word_corpus
from pipeline.words.front_ends import front_end_of
from pipeline.words.recipe import load_word_recipe
from pipeline.words.rejection import Verifier, sound_templates
from pipeline.words.templates import make_templates, read_clip

TAKES = 16
SEED = 1
"""The constants were chosen with the sounds of seed 0."""


def measure(name: str) -> dict[str, object]:
    front_end, unused = front_end_of(load_word_recipe(name), None), np.random.default_rng(0)
    rate, others = front_end.sample_rate, defaultdict(list)
    sounds = [(kind, array_to_mono(sound, RATE, sample_rate=rate)) for kind, sound in non_speech(TAKES, SEED)]
    sounds += [
        ("recorded", read_clip(file, rate, None)) for at in sys.argv[1:] for file in recordings_at(Path(at))[4::8]
    ]
    for kind, sound in sounds:
        others[kind].append(front_end.templates(front_end.frames(sound, 0, unused), unused)[0])
    background, result = sound_templates(front_end, 0), {}
    for corpus in ("english", "arabic"):
        data = make_templates(read_word_corpus(DATA / "digits" / corpus, WordOptions()), front_end, SILENT).labelled()
        rejected = defaultdict(list)
        for speaker in np.unique(data.speakers):
            is_new, is_known = data.speakers == speaker, (data.targets - 3 * speaker) % 10 >= 3
            verifier = Verifier.fit(data, np.flatnonzero(is_known & ~is_new), background, front_end.settings)
            words = {"known": data.values[is_new & is_known, 0], "unknown": data.values[is_new & ~is_known, 0]}
            for kind, templates in (words | others).items():
                rejected[kind].extend(verifier.known(np.array(templates)) < 0.5)
        rejected["all synthetic"] = [each for kind in others if kind != "recorded" for each in rejected[kind]]
        result[corpus] = {kind: round(100 * float(np.mean(each)), 1) for kind, each in rejected.items()}
    return result


save("rejection", {name: measure(name) for name in ("lpc", "posteriors")})
