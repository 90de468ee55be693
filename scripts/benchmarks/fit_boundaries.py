"""Fit the two `Placement`s of `pipeline/decode/boundaries.py` to the bundled model, and write them into that file.

Half of the TIMIT sample's speakers and half of VoxAngeles' languages are used. `alignment.py` and `pronunciations.py`
measure the other halves.
"""

from collections.abc import Iterator
from typing import NamedTuple
from unittest import mock

import numpy as np
from pronunciations import voxangeles_words
from workbench import DATA, SCRATCH, TUNING_REGIONS, set_constant

import pipeline
from pipeline.base.phones import PhoneSpans
from pipeline.base.segments import Segment
from pipeline.corpus.annotations.intervals import Track
from pipeline.decode import boundaries
from pipeline.decode.boundaries import AlignedText, Placement
from pipeline.model import inference
from pipeline.scoring import protocols
from pipeline.scoring.boundaries import accuracy, edge_errors
from pipeline.scoring.label_times import NO_TIMES, reference_times
from pipeline.store.relabelling import with_closures_merged
from pipeline.store.store import open_store

MODEL = pipeline.load()
RATE = MODEL.config.frames_per_second
WORST_MS = 50
"""A larger error is the search's, and must not pull the constants."""
STEPS = {"level_weight": 0.25, "change_power": 0.5, "posterior_weight": 0.05}
OFFSET_STEP = 0.2
LEAST_GAIN_MS = 0.02
"""A smaller gain on so few speakers is chance."""


class Sentence(NamedTuple):
    """The arguments of `refined_starts`, and by unit the numbers of some phone edges with their true times."""

    arguments: tuple
    duration_s: float
    edges: dict[str, tuple[np.ndarray, np.ndarray]]


def observed(align, *arguments, **keywords) -> tuple[AlignedText, tuple]:
    with mock.patch.object(inference, "refined_starts", wraps=boundaries.refined_starts) as refine:
        return align(*arguments, **keywords), refine.call_args.args


def word_edges(aligned: AlignedText) -> np.ndarray:
    """The numbers of the phone edges at which each word starts and ends, (words, 2)."""
    edges_s = [phone.start_s for phone in aligned.phones]
    return np.searchsorted(edges_s, [word[:2] for word in aligned.words])


def timit() -> Iterator[Sentence]:
    pipeline.prepare(DATA / "timit-sample", SCRATCH / "timit-store", overwrite=True)
    store = open_store(SCRATCH / "timit-store")
    times, rules = reference_times(store, store), protocols.choose("default", store.inventory)
    for each in with_closures_merged(store).utterances:
        if not each.name.startswith(TUNING_REGIONS):
            continue
        duration_s = len(each.frames) / RATE
        aligned, arguments = observed(inference.align_words, MODEL, each.frames, each.words, 0, duration_s)
        numbers = np.arange(len(aligned.phones) + 1)
        # The scorer pairs the edges. With each at 0 s, and then at as many seconds as its number, errors show how.
        errors = []
        for scale in (0, 1):
            spans = PhoneSpans(RATE * scale * numbers[:-1], RATE * scale * numbers[1:], arguments[0].phone)
            words = [Segment(*scale * own, w.label) for own, w in zip(word_edges(aligned), aligned.words, strict=True)]
            own_times = NO_TIMES._replace(words=Track.of("", words))
            errors.append(edge_errors(rules, each.labels.phones, times[each.name], spans, own_times, RATE))
        edges = {
            unit: (np.rint(errors[1][unit].errors_s - at_0.errors_s).astype(int), -at_0.errors_s)
            for unit, at_0 in errors[0].items()
        }
        yield Sentence(arguments, duration_s, edges)


def voxangeles() -> Iterator[Sentence]:
    for _, path, reference in voxangeles_words("dev"):
        text = " ".join(phone.label for phone in reference)
        aligned, arguments = observed(MODEL.align, path, text, transcripts="phones")
        if len(aligned.words) == len(reference) and arguments[-1]:
            edges = word_edges(aligned).ravel(), np.ravel([phone[:2] for phone in reference])
            yield Sentence(arguments, aligned.phones[-1].end_s, {"phones": edges})


def errors_s(sentences: list[Sentence], name: str, placement: Placement) -> dict[str, np.ndarray]:
    with mock.patch.object(boundaries, name, placement):
        times = [np.append(boundaries.refined_starts(*each.arguments) / RATE, each.duration_s) for each in sentences]
    return {
        unit: np.concatenate([t[s.edges[unit][0]] - s.edges[unit][1] for s, t in zip(sentences, times, strict=True)])
        for unit in sentences[0].edges
    }


def fit(sentences: list[Sentence], name: str) -> None:
    """Descend by coordinates on the mean error of phone and word edges."""

    def loss(placement: Placement) -> float:
        errors = errors_s(sentences, name, placement).values()
        return np.mean([np.minimum(1000 * np.abs(each), WORST_MS).mean() for each in errors])

    def show(placement: Placement) -> None:
        print(placement, *(f"{unit}: {accuracy(e)}" for unit, e in errors_s(sentences, name, placement).items()))

    show(best := getattr(boundaries, name))
    least, before = loss(best), None
    while best != before:
        before = best
        for field, sign in ((field, sign) for field in Placement._fields for sign in (1, -1)):
            while True:
                value = round(getattr(best, field) + sign * STEPS.get(field, OFFSET_STEP), 2)
                moved = best._replace(**{field: value})
                if (field in STEPS and value <= 0) or (found := loss(moved)) > least - LEAST_GAIN_MS:
                    break
                best, least = moved, found
    show(best)
    set_constant(boundaries, name, f"Placement{tuple(best)}")


if __name__ == "__main__":
    fit(list(timit()), "_IN_OWN_PHONES")
    fit(list(voxangeles()), "_IN_NEAREST_PHONES")
