"""The rated readings that scorers are fitted to and measured on, by speaker, and the versions of their texts."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.assessment.evidence import NOTHING, PHONES, UNIT_OF_PHONE
from pipeline.assessment.scorer import BEST_SCORE
from pipeline.base.phones import ENGLISH
from pipeline.corpus.reading import read_corpus
from pipeline.text.phone_sets import to_english
from pipeline.text.transcripts import Word

_HELD_OUT_LEARNERS = slice(0, None, 5)
_EVERY_NATIVE = {"dev": 8, "test": 6}
_WORDS_PER_MISTAKE, _ADDED_SHARE = 6, 0.3
_VOWELS = [phone for phone in PHONES if phone[0] in "aeiou"]
_CONSONANTS = [phone for phone in PHONES if phone not in _VOWELS]
NOT_PLANTED = -2


class RatedWord(NamedTuple):
    """A word with its phones' scores, by their places. For a planted phone, `said` has what was there instead."""

    word: Word
    ratings: dict[int, float]
    said: dict[int, int]


class Reading(NamedTuple):
    audio: Path
    words: list[RatedWord]


Speakers = dict[str, list[Reading]]


def learners(folder: Path, data: Path) -> dict[str, Speakers]:
    """Split speechocean762 into the training speakers that the models have `heard`, the `unheard`, `dev` and `test`."""
    scores = json.loads((folder / "resource/scores.json").read_bytes())
    train, test = defaultdict(list), defaultdict(list)
    for part, speakers in (("train", train), ("test", test)):
        for name, speaker in map(str.split, (folder / part / "utt2spk").read_text(encoding="utf-8").splitlines()):
            words = [
                RatedWord(_word(each["phones"]), dict(enumerate(each["phones-accuracy"])), {})
                for each in scores[name]["words"]
            ]
            speakers[f"so{speaker}"].append(Reading(folder / f"WAVE/SPEAKER{speaker}/{name}.WAV", words))
    unheard, dev = sorted(train)[_HELD_OUT_LEARNERS], {path.name for path in (data / "everyday/learners/dev").iterdir()}
    return {
        "unheard": {name: train[name] for name in unheard},
        "dev": {name: test[name] for name in test if name in dev},
        "test": {name: test[name] for name in test if name not in dev},
        "heard": {name: train[name] for name in train if name not in unheard},
    }


def natives(data: Path, part: str) -> Speakers:
    """Sample a part of LibriSpeech, with CMUdict's pronunciations. Its phones have no ratings, and count as correct."""
    speakers = defaultdict(list)
    utterances = read_corpus(data / "librispeech" / part, for_alignment=True).utterances
    for each in sorted(utterances, key=lambda each: each.name)[:: _EVERY_NATIVE[part]]:
        speakers[each.speaker].append(Reading(each.audio, [RatedWord(word, {}, {}) for word in each.words]))
    return speakers


def text_of(reading: Reading, version: str) -> list[RatedWord]:
    """Return the text as `words`, as a string of `phones`, or either way with mistakes `planted-` in it."""
    words = reading.words
    if version.startswith("planted"):
        words = _with_mistakes(words, np.random.default_rng(zlib.crc32(f"{reading.audio.stem} {version}".encode())))
    return list(_as_phones(words)) if version.endswith("phones") else words


def _word(symbols: list[str]) -> Word:
    """The corpus's stress digits are not reliable, so they are dropped."""
    return Word("", (tuple(ENGLISH.index[to_english(symbol.rstrip("012"))] for symbol in symbols),))


def _as_phones(words: list[RatedWord]) -> Iterator[RatedWord]:
    for word, ratings, said in words:
        for place, phone in enumerate(word.pronunciations[0]):
            own = {0: said[place]} if place in said else {}
            yield RatedWord(Word("", ((phone,),)), {0: ratings.get(place, BEST_SCORE)}, own)


def _with_mistakes(words: list[RatedWord], random: np.random.Generator) -> list[RatedWord]:
    """Change or add a phone in some well-said words of the text. The reader has then got that phone wrong."""
    words = list(words)
    fit = [
        n
        for n, (word, ratings, _) in enumerate(words)
        if len(word.pronunciations) == 1 and min(ratings.values(), default=BEST_SCORE) > 1.7
    ]
    for number in random.permutation(fit)[: max(round(len(words) / _WORDS_PER_MISTAKE), 1)]:
        word, ratings, _ = words[number]
        phones = list(word.pronunciations[0])
        scores = [ratings.get(place, BEST_SCORE) for place in range(len(phones))]
        place = int(random.integers(len(phones)))
        if random.random() < _ADDED_SHARE:
            said, choices = NOTHING, PHONES
            phones.insert(place, phones[place])
            scores.insert(place, 0.0)
        else:
            said = UNIT_OF_PHONE[phones[place]]
            choices, scores[place] = _VOWELS if PHONES[said] in _VOWELS else _CONSONANTS, 0.0
        near = {PHONES[UNIT_OF_PHONE[phone]] for phone in phones[max(place - 1, 0) : place + 2]}
        phones[place] = ENGLISH.index[random.choice([phone for phone in choices if phone not in near])]
        words[number] = RatedWord(Word("", (tuple(phones),)), dict(enumerate(scores)), {place: said})
    return words
