"""How well a scorer agrees with the raters, and what it makes of native speakers."""

from collections.abc import Sequence

import numpy as np

from pipeline.assessment.evidence import NOTHING, PHONES, UNIT_OF_PHONE
from pipeline.assessment.scorer import BEST_SCORE, MARKED_DOWN, Scorer, heard_phones
from pipeline.scoring.edits import GAP, align
from scorers.listening import Judged
from scorers.readings import NOT_PLANTED, Speakers

MISPRONOUNCED = 0.5
"""The corpus calls a phone mispronounced if its mean rating is below this."""


def agreement(scorer: Scorer, readings: Sequence[Judged]) -> dict[str, float]:
    """Compare scores with ratings. Those of words and utterances are the means over their phones, on both sides."""
    scores, _ = _scored(scorer, readings)
    ratings = np.concatenate([each.ratings for each in readings])
    utterances = np.repeat(np.arange(len(readings)), [len(each.ratings) for each in readings])
    words = np.cumsum(np.concatenate([np.diff(each.words, prepend=-1) for each in readings])) - 1
    is_down = scores < MARKED_DOWN

    def pearson(groups: np.ndarray) -> float:
        means = [np.bincount(groups, each) / np.bincount(groups) for each in (scores, ratings)]
        return round(float(np.corrcoef(means)[0, 1]), 3)

    return {
        "phones": len(scores),
        "pearson": pearson(np.arange(len(scores))),
        "mean_squared_error": round(float(np.mean((scores - ratings) ** 2)), 4),
        "pearson_of_words": pearson(words),
        "pearson_of_utterances": pearson(utterances),
        "mispronounced_marked_down": _percent(is_down[ratings < MISPRONOUNCED]),
        "correct_marked_down": _percent(is_down[ratings == BEST_SCORE]),
        "marked_down_by_raters_too": _percent(ratings[is_down] < MARKED_DOWN),
    }


def on_natives(scorer: Scorer, readings: Sequence[Judged], planted: Sequence[Judged]) -> dict[str, float]:
    """Count how often correct phones are marked down, and how often mistakes that are planted in the text are."""
    scores, _ = _scored(scorer, readings)
    said = np.concatenate([each.said for each in planted])
    is_planted = said != NOT_PLANTED
    planted_scores, planted_heard = (each[is_planted] for each in _scored(scorer, planted))
    return {
        "utterances": len(readings),
        "phones": len(scores),
        "mean_score": round(float(scores.mean()), 3),
        "marked_down": _percent(scores < MARKED_DOWN),
        "below_1": _percent(scores < 1),
        "planted": len(planted_scores),
        "planted_mean_score": round(float(planted_scores.mean()), 3),
        "planted_marked_down": _percent(planted_scores < MARKED_DOWN),
        "planted_heard_as_said": _percent(planted_heard == said[is_planted]),
    }


def transcribed_as_written(speakers: Speakers, recognized: Sequence[np.ndarray]) -> dict[str, float]:
    """Count the text's phones that an edit alignment finds in the transcription, by what the raters made of them."""
    is_found, ratings = [], []
    for reading, phones in zip((each for own in speakers.values() for each in own), recognized, strict=True):
        units = UNIT_OF_PHONE[phones]
        written = UNIT_OF_PHONE[[phone for each in reading.words for phone in each.word.pronunciations[0]]]
        pairs = align(written, units[units < len(PHONES)])
        is_found += list((pairs[:, 0] == pairs[:, 1])[pairs[:, 0] != GAP])
        ratings += [rating for each in reading.words for rating in each.ratings.values()]
    is_found, ratings = np.array(is_found), np.array(ratings)
    return {
        "mispronounced_phones": int((ratings < MISPRONOUNCED).sum()),
        "mispronounced": _percent(is_found[ratings < MISPRONOUNCED]),
        "correct": _percent(is_found[ratings == BEST_SCORE]),
    }


def _scored(scorer: Scorer, readings: Sequence[Judged]) -> tuple[np.ndarray, np.ndarray]:
    """Return the score of each phone of the texts, and the phone heard in its place."""
    scores, heard = [], []
    for each in readings:
        own = scorer.scores(each.evidence) if each.evidence else []
        scores.append(_spread(each, own, 0.0))
        heard.append(_spread(each, heard_phones(each.evidence, own) if each.evidence else [], NOTHING))
    return np.concatenate(scores), np.concatenate(heard)


def _spread(reading: Judged, values: np.ndarray, otherwise: float) -> np.ndarray:
    spread = np.full(len(reading.ratings), otherwise)
    spread[reading.is_aligned] = values
    return spread


def _percent(is_so: np.ndarray) -> float:
    return round(100 * float(np.mean(is_so)), 1)
