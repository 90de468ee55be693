"""The page of pronunciation scores: by speaker, by phone, and the worst passages with their audio."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.assessment.reading import AssessedPhone, AssessedWord, Assessment
from pipeline.assessment.scorer import MARKED_DOWN
from pipeline.corpus.records import Utterance
from pipeline.report.excerpts import playable, samples_of
from pipeline.report.page import write_page

_MOST_PASSAGES, _MOST_WORDS = 30, 60
_LONGEST_S, _CONTEXT_S = 7.0, 0.3


@dataclass
class ScoreSum:
    """The scores of some phones, and what was heard in place of those that are marked down."""

    phones: int = 0
    total: float = 0.0
    marked_down: int = 0
    instead: Counter[str | None] = field(default_factory=Counter)

    def add(self, phones: Iterable[AssessedPhone]) -> ScoreSum:
        for phone in phones:
            self.phones += 1
            self.total += phone.score
            self.marked_down += phone.score < MARKED_DOWN
            if phone.score < MARKED_DOWN and phone.heard != phone.label:
                self.instead[phone.heard] += 1
        return self

    @property
    def score(self) -> float | None:
        return self.total / self.phones if self.phones else None


class AssessmentReport:
    """Sums up the readings that it is given and keeps their worst passages, in memory that does not grow with them."""

    def __init__(self) -> None:
        self._all, self._utterances, self._passages = ScoreSum(), 0, 0
        self._speakers: defaultdict[str | None, ScoreSum] = defaultdict(ScoreSum)
        self._phones: defaultdict[str, ScoreSum] = defaultdict(ScoreSum)
        self._worst: list[tuple[float, Utterance, list[AssessedWord]]] = []

    def add(self, utterance: Utterance, assessment: Assessment) -> None:
        """Take in one reading."""
        self._utterances += 1
        for words in _passages(assessment.words):
            phones = [phone for word in words for phone in word.phones]
            if (score := ScoreSum().add(phones).score) is None:
                continue
            self._passages += 1
            self._worst.append((score, utterance, words))
            self._all.add(phones)
            self._speakers[utterance.speaker or utterance.tier].add(phones)
            for phone in phones:
                self._phones[phone.label].add([phone])
        self._worst = heapq.nsmallest(_MOST_PASSAGES, self._worst, key=lambda each: each[0])

    def write(self, path: Path, title: str) -> None:
        """Write the page, for which the audio of the passages is read again."""
        shown = []
        for score, utterance, words in self._worst:
            start_s = max(words[0].start_s - _CONTEXT_S, utterance.start_s)
            end_s = min(min(words[-1].end_s, words[0].start_s + _LONGEST_S) + _CONTEXT_S, utterance.end_s)
            sound = playable(samples_of(utterance, start_s, end_s))
            shown.append({"name": utterance.name, "score": score, "words": words, "audio": sound})
        sums = {"whole_sum": self._all, "speakers": self._speakers, "phones": self._phones}
        counts = {"utterances": self._utterances, "passages": self._passages}
        write_page(path, "assessment.html", title=title, shown=shown, marked_down=MARKED_DOWN, **sums, **counts)


def _passages(words: Sequence[AssessedWord]) -> Iterator[list[AssessedWord]]:
    """Cut a long reading into stretches that are short enough to listen to."""
    passage: list[AssessedWord] = []
    for word in words:
        if passage and (word.end_s - passage[0].start_s > _LONGEST_S or len(passage) == _MOST_WORDS):
            yield passage
            passage = []
        passage.append(word)
    yield passage
