"""Imperfect transcripts with the bundled model: words added, text left out, and confidence in planted mistakes.

The argument is `test`, the default, or `dev`. `fit` fits the weights of `pipeline/decode/confidence.py` on the dev
parts, and writes them into that file.
"""

import sys
import time
from collections import defaultdict
from itertools import groupby

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from workbench import DATA, save, set_constant

import pipeline
from pipeline.corpus.reading import read_corpus
from pipeline.decode.alignment import NO_WORD, AlignmentGraph
from pipeline.decode.confidence import aligned_confidences, aligned_features
from pipeline.features.reading import read_frames
from pipeline.model import inference

TASK = sys.argv[1] if sys.argv[1:] else "test"
PART = "dev" if TASK == "fit" else TASK
MODEL = pipeline.load()
RNG = np.random.default_rng(0)
FOLDERS = {"librispeech": "librispeech", "crowd": "everyday/crowd", "learners": "everyday/learners"}
PLANTINGS = {"librispeech": 1, "crowd": 5, "learners": 1}
PLANTED_SENTENCES = 150
JOINED_WORDS, JOINED_RECORDINGS = 250, 4


def read(name: str) -> list[tuple[list, np.ndarray]]:
    """Each utterance's words and frames."""
    utterances = read_corpus(DATA / FOLDERS[name] / PART, for_alignment=True).utterances
    return [(list(each.words), read_frames(each, MODEL.config)[0]) for each in utterances]


def exact(sentences: list) -> dict[str, int]:
    began = time.process_time()
    aligned = [inference.align_words(MODEL, frames, words, 0, len(frames) / 100) for words, frames in sentences]
    return {
        "words": sum(len(words) for words, _ in sentences),
        "taken_for_unspoken": sum(len(each.unspoken_words) for each in aligned),
        "times_real_time_from_frames": round(sum(len(f) for _, f in sentences) / 100 / (time.process_time() - began)),
    }


def searcher(frames: np.ndarray):
    """A function from words to their alignment, which runs the network only once."""
    kept = list(MODEL.classifier.log_posteriors(frames))
    return lambda words: inference.search(MODEL.classifier, AlignmentGraph(words, MODEL.inventory), kept)


def word_frames(search, words: list) -> np.ndarray:
    """Each word's first and last frame, which are NaN if it is unspoken."""
    aligned, edges = search(words)[0], np.full((len(words), 2), np.nan)
    places = np.flatnonzero(aligned.word_of_phone != NO_WORD)
    for word, group in groupby(places, aligned.word_of_phone.__getitem__):
        own = list(group)
        edges[word] = aligned.labels.phones.start[own[0]], aligned.labels.phones.end[own[-1]]
    return edges


def imperfect(sentences: list, others: list) -> dict[str, dict[str, float]]:
    """Sentences are joined into recordings of about 250 words, and `others` lends the unspoken words."""
    numbers = np.cumsum([len(words) for words, _ in sentences]) // JOINED_WORDS
    near, timed = defaultdict(list), defaultdict(list)
    for number in np.linspace(0, numbers[-1] - 1, JOINED_RECORDINGS).astype(int):
        joined = [sentences[each] for each in np.flatnonzero(numbers == number)]
        words, search = [word for each, _ in joined for word in each], searcher(np.concatenate([f for _, f in joined]))
        truth, count, first = word_frames(search, words), len(words), RNG.integers(len(others) - 100)
        cases = {"30 words added": (30, RNG.integers(count)), "100 words added": (100, RNG.integers(count))}
        for name, (added, at) in (cases | {"a preface of 100 words": (100, 0)}).items():
            found = word_frames(search, words[:at] + others[first : first + added] + words[at:])
            near[name] += list(np.abs(np.delete(found, np.s_[at : at + added], axis=0) - truth).max(axis=1) <= 5)
            timed[name] += list(np.isfinite(found[at : at + added, 0]))
        for quarter in range(4):
            part = slice(quarter * count // 4, (quarter + 1) * count // 4)
            near["a quarter of the text"] += list(
                np.abs(word_frames(search, words[part]) - truth[part]).max(axis=1) <= 5
            )
    return {
        "spoken_within_50_ms": {name: round(100 * np.mean(each), 1) for name, each in near.items()},
        "unspoken_with_times": {name: round(100 * np.mean(each), 1) for name, each in timed.items()},
    }


def planted(sentences: list, repeats: int) -> dict[str, list]:
    """Rows of (is right, confidence, features) for words and phones, by the kind of mistake.

    Each sentence gets one wrong word and, separately, one wrong phone. Every tenth also gets another's whole text.
    """
    pool = [word for words, _ in sentences for word in words if word.pronunciations]
    rows = defaultdict(list)
    for number, (words, frames) in enumerate(sentences[:: -(-len(sentences) // PLANTED_SENTENCES)]):
        search = searcher(frames)
        for repeat in range(repeats):
            at = RNG.integers(len(words))
            said, other = words[at], pool[RNG.integers(len(pool))]
            while set(other.pronunciations) & set(said.pronunciations):
                other = pool[RNG.integers(len(pool))]
            trials = [("word", [*words[:at], other, *words[at + 1 :]], [at], None)]
            if said.pronunciations:
                phones = list(said.pronunciations[0])
                place = RNG.integers(len(phones))
                phones[place] = RNG.choice([p for word in pool[:99] for p in word[1][0] if p != phones[place]])
                changed = type(said)(said.spelling, (tuple(phones),))
                trials.append(("phone", [*words[:at], changed, *words[at + 1 :]], [at], place))
            if (number + repeat) % 10 == 0:
                trials.append(
                    ("text", [pool[n] for n in RNG.integers(len(pool), size=len(words))], range(len(words)), None)
                )
            for kind, text, wrong, place in trials:
                if not (found := search(text)):
                    continue
                (fits, features), confidences = aligned_features(*found), aligned_confidences(*found)
                word_of_phone = found[0].word_of_phone
                for row, word in enumerate(np.setdiff1d(word_of_phone, NO_WORD)):
                    if text[word].pronunciations:
                        rows[kind, "words"].append((word not in wrong, confidences.words[row], *features[row]))
                        for n, phone in enumerate(np.flatnonzero(word_of_phone == word)):
                            is_right = word not in wrong or place not in (None, n)
                            rows[kind, "phones"].append(
                                (is_right, confidences.phones[phone], fits[phone], *features[row])
                            )
    return rows


def judged(rows: list) -> dict[str, object]:
    is_right, confidence = np.array(rows)[:, :2].T
    bins = np.digitize(confidence, [0.1, 0.5, 0.9, 0.99])
    return {
        "count": len(rows),
        "roc_area": round(roc_auc_score(is_right, confidence), 3),
        "count_confidence_and_share_right": [
            [int(sum(bins == n)), round(confidence[bins == n].mean(), 3), round(is_right[bins == n].mean(), 3)]
            for n in np.unique(bins)
        ],
    }


def fit_weights(mistakes: list[dict]) -> None:
    def fitted(features: np.ndarray, is_right: np.ndarray) -> np.ndarray:
        return LogisticRegression(alpha=0.01, fit_intercept=False).fit(features, is_right).coef_[0].round(2)

    words = np.array([row for rows in mistakes for kind in ("word", "text") for row in rows[kind, "words"]])
    phones = np.array([row for rows in mistakes for kind in ("word", "text", "phone") for row in rows[kind, "phones"]])
    weights = fitted(words[:, 2:], words[:, 0])
    features = np.column_stack([phones[:, 2], phones[:, 3:] @ weights, np.ones(len(phones))])
    for name, values in (("_WORD_WEIGHTS", weights), ("_PHONE_WEIGHTS", fitted(features, phones[:, 0]))):
        set_constant(pipeline.decode.confidence, name, f"np.array({values.tolist()})")


corpora = {name: read(name) for name in FOLDERS}
mistakes = {name: planted(corpora[name], repeats) for name, repeats in PLANTINGS.items()}
if TASK == "fit":
    fit_weights(list(mistakes.values()))
    sys.exit()
result = {}
for name, sentences in corpora.items():
    rows, lender = mistakes[name], corpora["crowd" if name == "librispeech" else "librispeech"]
    result[name] = {
        "one_wrong_word": judged(rows["word", "words"]),
        "phones_with_a_wrong_word_or_phone": judged(rows["word", "phones"] + rows["phone", "phones"]),
        "median_confidence_of_a_wrong_text": round(np.median([row[1] for row in rows["text", "words"]]), 3),
        "exact": exact(sentences),
        **imperfect(sentences, [word for words, _ in lender for word in words]),
    }
save("transcripts", result) if PART == "test" else print(result)
