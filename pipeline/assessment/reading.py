"""Assessing one reading of a text: aligning it, scoring its phones and summing up."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from pipeline.assessment.evidence import NOTHING, PHONES, Evidence, gather, with_variants_tied
from pipeline.assessment.scorer import DECIMALS, Scorer, heard_phones
from pipeline.base.arrays import Floats
from pipeline.base.errors import SettingError
from pipeline.base.phones import ENGLISH, ENGLISH_IPA
from pipeline.base.segments import Segment
from pipeline.decode.alignment import NO_WORD, Alignment, AlignmentGraph
from pipeline.decode.boundaries import AlignedText, PhoneOrigin, PhoneSymbols, shows_own_symbols
from pipeline.model import inference
from pipeline.model.model import Model
from pipeline.text.phone_sets import stress_of
from pipeline.text.transcripts import Word

_Row = tuple[Segment, PhoneOrigin, float | None, str | None]


class Assessment(NamedTuple):
    """The scores of a reading, from 0 (wrong or missing) through 1 (a heavy accent) to 2 (correct).

    Attributes:
        aligned: The times. A word that was not said is among them too: it and its phones end where they start.
        scores: For each of `aligned.phones`, its score; None for a pause and for speech of unknown phones.
        heard: For each of them, the phone that was heard in its place; None if there was none, or it has no score.
    """

    aligned: AlignedText
    scores: list[float | None]
    heard: list[str | None]

    @property
    def words(self) -> list[AssessedWord]:
        """The words of the text, with their phones."""
        phones = defaultdict(list)
        for phone, source, score, heard in zip(
            self.aligned.phones, self.aligned.sources, self.scores, self.heard, strict=True
        ):
            if score is not None:
                phones[source.word].append(AssessedPhone(phone.start_s, phone.end_s, phone.label, score, heard))
        return [
            AssessedWord(word.start_s, word.end_s, word.label, _mean(each.score for each in phones[n]), phones[n])
            for n, word in enumerate(self.aligned.words)
        ]

    @property
    def phones(self) -> list[AssessedPhone]:
        """Each phone of the text, once and in order."""
        return [phone for word in self.words for phone in word.phones]

    @property
    def score(self) -> float | None:
        """The mean over the phones, if any has a score."""
        return _mean(score for score in self.scores if score is not None)


class AssessedPhone(NamedTuple):
    """A phone of the text, with its score and the phone that was `heard` in its place, if any was."""

    start_s: float
    end_s: float
    label: str
    score: float
    heard: str | None


class AssessedWord(NamedTuple):
    """A word of the text, with the mean score of its phones. One that has no pronunciation has neither."""

    start_s: float
    end_s: float
    label: str
    score: float | None
    phones: list[AssessedPhone]


def require_english(language: str | None) -> None:
    """Raise SettingError if espeak-ng's `language` is another, which would be judged by its nearest English phones."""
    if language and language.lower().split("-")[0] != "en":
        raise SettingError(f"Only English pronunciation can be assessed, and --language is {language}.")


def find_evidence(
    model: Model, log_posteriors: Sequence[Floats], words: Sequence[Word]
) -> tuple[tuple[Alignment, Floats], Evidence] | None:
    """Align words to blocks (frames, states). Return what `inference.search` does, and the evidence on the phones."""
    tied = list(map(with_variants_tied, log_posteriors))
    if not (found := inference.search(model.classifier, AlignmentGraph(words, model.inventory), tied)):
        return None
    return found, gather(found[0], np.concatenate(log_posteriors))


def assess(
    model: Model,
    scorer: Scorer,
    frames: Floats,
    words: Sequence[Word],
    start_s: float,
    end_s: float,
    symbols: PhoneSymbols | None = None,
) -> Assessment | None:
    """Score the words of an utterance that lies between these times; None if they neither fit nor occur in it."""
    kept = [block.astype(np.float16) for block in model.classifier.log_posteriors(frames)]
    if not (result := find_evidence(model, kept, words)):
        return None
    found, evidence = result
    aligned = inference.timed_words(model, frames, kept, found, words, start_s, end_s, symbols)
    rows: list[_Row] = [(*pair, None, None) for pair in zip(aligned.phones, aligned.sources, strict=True)]
    scores = scorer.scores(evidence)
    for span, score, own, heard, word in zip(
        evidence.spans, scores, evidence.expected, heard_phones(evidence, scores), evidence.words, strict=True
    ):
        phone, source = rows[span][:2]
        name = phone.label if heard == own else None if heard == NOTHING else _spelt(heard, words[word], symbols)
        rows[span] = (phone, source, float(score), name)
    return _with_unspoken(aligned, rows, found[0], words, symbols)


def _with_unspoken(
    aligned: AlignedText,
    rows: Sequence[_Row],
    alignment: Alignment,
    words: Sequence[Word],
    symbols: PhoneSymbols | None,
) -> Assessment:
    """Put each word that was not said right after the spoken word before it."""
    spans = np.flatnonzero(alignment.word_of_phone != NO_WORD)
    after_spans = np.append(0, spans + 1)[np.searchsorted(alignment.word_of_phone[spans], alignment.unspoken)]
    numbers = np.union1d(alignment.word_of_phone[spans], alignment.unspoken).tolist()
    place_of = {number: place for place, number in enumerate(numbers)}
    timed = dict(zip(np.unique(alignment.word_of_phone[spans]).tolist(), aligned.words, strict=True))
    before: list[list[_Row]] = [[] for _ in range(len(rows) + 1)]
    edges_s = [aligned.phones[0].start_s, *(phone.end_s for phone in aligned.phones)]
    for number, span in zip(alignment.unspoken.tolist(), after_spans, strict=True):
        timed[number] = moment = Segment(edges_s[span], edges_s[span], words[number].spelling, 0.0)
        before[span] += _unspoken_phones(words[number], place_of[number], moment, symbols)
    for span, (phone, source, score, heard) in enumerate(rows):
        before[span].append((phone, source._replace(word=place_of.get(alignment.word_of_phone[span])), score, heard))
    phones, sources, scores, names = map(list, zip(*(row for some in before for row in some), strict=True))
    whole = aligned._replace(words=[timed[number] for number in numbers], phones=phones, sources=sources)
    return Assessment(whole, scores, names)


def _unspoken_phones(word: Word, place: int, moment: Segment, symbols: PhoneSymbols | None) -> Iterator[_Row]:
    """Yield the phones of a word's likeliest pronunciation."""
    variant = int(np.argmax(word.log_probabilities or [0]))
    for number, phone in enumerate(word.pronunciations[variant] if word.pronunciations else ()):
        own, name = word.symbols[variant][number], ENGLISH.phones[phone]
        label = own if shows_own_symbols(word, symbols) else ENGLISH_IPA[name] if symbols == "ipa" else name
        yield moment._replace(label=label), PhoneOrigin(place, stress_of(own), word.is_guessed), 0.0, None


def _spelt(phone: int, word: Word, symbols: PhoneSymbols | None) -> str:
    """Spell one of PHONES in the alphabet that the word's own phones are shown in."""
    name, is_own = PHONES[phone], shows_own_symbols(word, symbols)
    if symbols == "ipa" or (is_own and word.is_mapped):
        return ENGLISH_IPA[name]
    return name.upper() if is_own and word.symbols[0][0].isupper() else name


def _mean(scores: Iterable[float]) -> float | None:
    return round(fmean(listed), DECIMALS) if (listed := list(scores)) else None
