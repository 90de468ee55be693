"""Guessing pronunciations from spellings, with a joint-sequence n-gram (Bisani and Ney) learned from a lexicon."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.formats.lexicon import Pronunciation
from pipeline.text.phone_sets import stress_of

ENGLISH_GUESSER = Path(__file__).with_name("english-guesser.npz")
ORDER = 7
MAX_LETTERS = 40
"""Longer words are neither learned from nor guessed."""

_FEWEST_ENTRIES, _MOST_ENTRIES = 30, 150_000
_LARGEST_ALPHABET = 300
_PAIRING_ENTRIES, _PAIRING_ROUNDS = 10_000, 8
_BEAM = 24
_BATCH = 128
_MOST_GUESSES = 3
_LEAST_LOG_PROBABILITY = -2.5
_DISCOUNT_SCALE = 1.15
_EDGE = 0


class _Order(NamedTuple):
    """The n-grams of one length. A key is the row of the first n - 1 graphones times their number, plus the last."""

    keys: Ints
    probability: Floats
    backoff: Floats


class Guesser:
    """Guesses pronunciations as sequences of graphones: letters that are each paired with up to two phones.

    Args:
        graphones: Each is a letter followed by its phones, with spaces between. They are sorted, and the first is
            empty and stands for the edge of a word.
        sequence: The entries of a lexicon as indices of graphones, with an edge before and after each.

    >>> list(english_guesser().guess(["splick"])["splick"])
    [('S', 'P', 'L', 'IH1', 'K')]
    """

    def __init__(self, graphones: Sequence[str], sequence: Ints) -> None:
        self._graphones, self._sequence = graphones, sequence
        self._phones = [tuple(graphone[1:].split()) for graphone in graphones]
        self._stresses = np.array([[stress_of(phone) for phone in phones].count(1) for phones in self._phones])
        self._ranges: dict[str, tuple[int, int]] = {}
        for number, graphone in enumerate(graphones):
            self._ranges[graphone[:1]] = (self._ranges.get(graphone[:1], (number,))[0], number + 1)

    @staticmethod
    def learn(entries: Iterable[tuple[str, Pronunciation]]) -> Guesser | None:
        """Learn from lower-case words and their pronunciations. None if they are too few or have no alphabet."""
        spelt = ((_letters(word), phones) for word, phones in entries if " " not in word)
        usable = [(word, phones) for word, phones in spelt if len(phones) <= 2 * len(word) <= 2 * MAX_LETTERS]
        usable = _spread(usable, _MOST_ENTRIES)
        counts = Counter(letter for word, _ in usable for letter in word)
        alphabet = {letter for letter, _ in counts.most_common(_LARGEST_ALPHABET)}
        usable = [entry for entry in usable if alphabet.issuperset(entry[0])]
        return Guesser(*_pair(usable)) if len(usable) >= _FEWEST_ENTRIES else None

    def save(self, path: Path) -> None:
        """Write the paired entries, which take far less room than their n-grams."""
        np.savez_compressed(path, graphones=np.array(self._graphones), sequence=self._sequence.astype(np.uint16))

    def guess(self, words: Iterable[str], *, are_cut: bool = False) -> dict[str, dict[Pronunciation, float]]:
        """Guess up to three pronunciations of each word.

        Args:
            words: Spellings in lower case.
            are_cut: The words are only the beginnings of words.

        Returns:
            For each word, its pronunciations with their log probabilities relative to the first. A word that has
            a letter which the lexicon lacks is left out.
        """
        by_length = defaultdict(list)
        for word in dict.fromkeys(words):
            letters = [letter for letter in _letters(word) if letter in self._ranges or letter.isalnum()]
            if 0 < len(letters) <= MAX_LETTERS and all(letter in self._ranges for letter in letters):
                by_length[len(letters)].append((word, [self._ranges[letter] for letter in [*letters, ""]]))
        guesses: dict[str, dict[Pronunciation, float]] = {}
        for alike in by_length.values():
            for first in range(0, len(alike), _BATCH):
                batch, ranges = zip(*alike[first : first + _BATCH], strict=True)
                paths, scores = self._search(np.array(ranges)[:, : -1 if are_cut else None])
                if not are_cut:
                    scores += self._stress_scores[self._stresses[paths].sum(axis=2).clip(max=2)]
                guesses |= dict(zip(batch, map(self._likeliest, paths, scores, strict=True), strict=True))
        return {word: found for word, found in guesses.items() if found}

    @cached_property
    def _stress_scores(self) -> Floats:
        """How likely a word is to have no, one or more primary stresses, which an n-gram cannot count."""
        per_word = np.add.reduceat(self._stresses[self._sequence], np.flatnonzero(self._sequence == _EDGE)[:-1])
        scores: Floats = np.log(np.bincount(per_word.clip(max=2), minlength=3) + 1.0)
        return scores

    @cached_property
    def _orders(self) -> list[_Order]:
        """Count the n-grams, and smooth them by interpolated, modified Kneser-Ney."""
        tokens, size = self._sequence.astype(np.int64), len(self._graphones)
        places, rows = np.arange(len(tokens)), np.zeros(len(tokens), np.int64)
        contexts, tables = rows, []
        for length in range(1, ORDER + 1):
            keys, new_rows, counts = _distinct(contexts * size + tokens[places])
            suffixes = np.zeros(len(keys), np.int64)
            suffixes[new_rows] = rows[places]
            tables.append((keys, counts, suffixes))
            rows[places] = new_rows
            places = places[:-1] if length == 1 else places[tokens[places] != _EDGE]
            contexts, places = rows[places], places + 1
        orders, context_count = [], 1
        for length, (keys, counts, _) in enumerate(tables, 1):
            if length < ORDER:  # Nothing comes before an n-gram that starts a word, so it keeps its own count.
                preceded = np.bincount(tables[length][2], minlength=len(keys))
                counts = np.where(preceded > 0, preceded, counts)
            discounts = _discounts(counts)[counts.clip(max=3)]
            totals = np.bincount(keys // size, counts, context_count)
            spared = np.bincount(keys // size, discounts, context_count)
            # The last weight is for row -1, a context that was never seen.
            backoff = np.append(np.where(totals > 0, spared / totals.clip(min=1), 1), 1)
            orders.append(_Order(keys, (counts - discounts) / totals[keys // size], backoff))
            context_count = len(keys)
        return orders

    def _search(self, ranges: Ints) -> tuple[Ints, Floats]:
        """Run a beam search on words of one length, given the (words, letters, 2) ranges of their graphones.

        Returns:
            The graphones (words, beam, letters) and their log probabilities (words, beam).
        """
        count, size = len(ranges), len(self._graphones)
        word = np.arange(count)[:, None]
        paths, scores = np.zeros((count, 1, 0), np.int64), np.zeros((count, 1))
        contexts = np.full((ORDER, count, 1), -1)
        contexts[:2] = 0  # The empty context, and the edge.
        for low, high in ranges.transpose(1, 2, 0):
            beam, width = scores.shape[1], (high - low).max()
            probability = np.full((count * beam, width), 1 / size)
            rows = np.full((ORDER, count * beam, width), -1, np.int32)
            for order, context, row in zip(self._orders, contexts.reshape(ORDER, -1), rows, strict=True):
                lowest = context * size + low.repeat(beam)
                first, end = np.searchsorted(order.keys, [lowest, lowest + (high - low).repeat(beam)])
                path = np.arange(count * beam).repeat(end - first)
                seen = np.arange(len(path)) + (end - np.cumsum(end - first))[path]
                column = order.keys[seen] - lowest[path]
                probability *= order.backoff[context, None]
                probability[path, column] += order.probability[seen]
                row[path, column] = seen
            extended = scores[:, :, None] + np.log(probability).reshape(count, beam, width)
            extended = np.where(np.arange(width) < (high - low)[:, None, None], extended, -np.inf).reshape(count, -1)
            best = np.argpartition(-extended, min(_BEAM, extended.shape[1]) - 1, axis=1)[:, :_BEAM]
            scores = extended[word, best]
            graphones = np.minimum(low[:, None] + best % width, size - 1)
            paths = np.dstack([paths[word, best // width], graphones])
            contexts = np.zeros((ORDER, *best.shape), np.int64)
            contexts[1:] = rows.reshape(ORDER, count, -1)[:-1, word, best]
        return paths, scores

    def _likeliest(self, paths: Ints, scores: Floats) -> dict[Pronunciation, float]:
        summed: defaultdict[Pronunciation, float] = defaultdict(float)
        for path, probability in zip(paths.tolist(), np.exp(scores - scores.max()).tolist(), strict=True):
            if probability and (phones := tuple(phone for graphone in path for phone in self._phones[graphone])):
                summed[phones] += probability
        ranked = sorted(summed, key=summed.__getitem__, reverse=True)[:_MOST_GUESSES]
        relative = {phones: round(float(np.log(summed[phones] / summed[ranked[0]])), 2) for phones in ranked}
        return {phones: score for phones, score in relative.items() if score >= _LEAST_LOG_PROBABILITY}


@cache
def english_guesser() -> Guesser:
    """Load the guesser that was learned from CMUdict."""
    with np.load(ENGLISH_GUESSER) as arrays:
        return Guesser(arrays["graphones"].tolist(), arrays["sequence"])


def _distinct(keys: Ints) -> tuple[Ints, Ints, Ints]:
    """Return what `np.unique` does with inverse and counts. Sorting values is several times as fast as its argsort."""
    bits = len(keys).bit_length()
    packed = np.sort(keys << bits | np.arange(len(keys)))
    is_first = np.diff(packed >> bits, prepend=-1) > 0
    rows = np.empty_like(keys)
    rows[packed & (1 << bits) - 1] = np.cumsum(is_first) - 1
    return packed[is_first] >> bits, rows, np.diff(np.flatnonzero(is_first), append=len(keys))


def _letters(word: str) -> str:
    """Accents and the parts of a Hangul syllable are letters of their own."""
    return unicodedata.normalize("NFKD", word).replace(" ", "")


def _spread(entries: list[tuple[str, Pronunciation]], most: int) -> list[tuple[str, Pronunciation]]:
    return entries[:: len(entries) // most + 1]


def _discounts(counts: Ints) -> Floats:
    """Estimate what to take from counts of 0, 1, 2 and more, as Chen and Goodman do."""
    how_many = np.bincount(counts.clip(max=5), minlength=6)[1:5] + 1.0
    count = np.arange(1, 4)
    estimate = count - (count + 1) * how_many[0] / (how_many[0] + 2 * how_many[1]) * how_many[1:] / how_many[:3]
    return np.append(0, (_DISCOUNT_SCALE * estimate).clip(0.1, count - 0.02))


def _pair(entries: list[tuple[str, Pronunciation]]) -> tuple[list[str], Ints]:
    """Pair each letter with no, one or two phones, by expectation-maximization. Returns what `Guesser` takes."""
    letters = sorted({letter for word, _ in entries for letter in word})
    phones = ["", *sorted({phone for _, each in entries for phone in each})]
    letter_index, phone_index = ({name: n for n, name in enumerate(names)} for names in (letters, phones))
    size = len(phones)

    def lattices(chosen: list[tuple[str, Pronunciation]]) -> Iterator[tuple[list[int], Ints]]:
        """For entries of one shape, the code of letter i with the k phones from j on, as (i, k, j, entry)."""
        by_shape = defaultdict(list)
        for number, (word, each) in enumerate(chosen):
            by_shape[len(word), len(each)].append(number)
        for numbers in by_shape.values():
            spelt = np.array([[letter_index[letter] for letter in chosen[n][0]] for n in numbers]).T
            said = np.array([[*(phone_index[phone] for phone in chosen[n][1]), 0, 0] for n in numbers]).T
            chunks = np.stack([0 * said[1:], size * said[:-1], size * said[:-1] + said[1:]])
            yield numbers, spelt[:, None, None] * size**2 + chunks

    sample = [codes for _, codes in lattices(_spread(entries, _PAIRING_ENTRIES))]
    weights = np.ones(len(letters) * size**2, np.float32)
    # Without this, pairs of phones beside silent letters would explain a small lexicon best.
    preference = np.array([0.5, 1, 0.1])[:, None, None]
    for _ in range(_PAIRING_ROUNDS):
        counts = np.full(len(weights), 1e-4, np.float32)
        for codes in sample:
            arcs = weights[codes] * preference
            forward, backward = _reach(arcs, np.add), _reach(arcs, np.add, backward=True)
            ahead = np.stack([backward[1:, k : k + arcs.shape[2]] for k in range(3)], axis=1)
            shares = forward[:-1, None, :-2] * arcs * ahead / backward[0, 0].clip(min=1e-300)
            np.add.at(counts, codes.ravel(), shares.ravel().astype(np.float32))
        weights = counts / counts.sum() * len(letters)

    starts = np.cumsum([1, *(len(word) + 1 for word, _ in entries)])
    sequence = np.full(starts[-1], -1)
    for numbers, codes in lattices(entries):
        arcs = weights[codes] * preference
        best = _reach(arcs, np.maximum, backward=True)
        entry, place, steps = np.arange(len(numbers)), np.zeros(len(numbers), np.int64), np.arange(3)[:, None]
        for letter in range(len(codes)):
            # Rounding must not decide which of two equal letters is the silent one.
            scores = arcs[letter, steps, place, entry] * best[letter + 1, place + steps, entry] * (1 + 1e-6 * steps)
            taken = scores.argmax(axis=0)
            sequence[starts[numbers] + letter] = codes[letter, taken, place, entry]
            place += taken
    used, sequence = np.unique(sequence, return_inverse=True)
    parts = zip(*np.unravel_index(used[1:], (len(letters), size, size)), strict=True)
    return ["", *(f"{letters[letter]} {phones[one]} {phones[two]}".rstrip() for letter, one, two in parts)], sequence


def _reach(arcs: Floats, combine: np.ufunc, *, backward: bool = False) -> Floats:
    """Combine the weights of the paths to, or `backward` from, each (letters, phones) node of the lattices."""
    letter_count, _, nodes, entry_count = arcs.shape
    reach = np.zeros((letter_count + 1, nodes + 2, entry_count))
    reach[(-1, nodes - 1) if backward else (0, 0)] = 1
    for letter in range(letter_count)[:: -1 if backward else 1]:
        for taken in range(3):
            before, after = reach[letter, :nodes], reach[letter + 1, taken : taken + nodes]
            source, target = (after, before) if backward else (before, after)
            combine(target, source * arcs[letter, taken], out=target)
    return reach
