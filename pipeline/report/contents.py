"""What goes onto the page about a phone model."""

from pathlib import Path

import numpy as np

from pipeline.corpus.store import Store
from pipeline.corpus.wording import counted, duration
from pipeline.features.logmel import FRAMES_PER_SECOND
from pipeline.labelling import sum_states
from pipeline.labels import PhoneSpans
from pipeline.model import Model
from pipeline.phones import IGNORED, Inventory
from pipeline.provenance import Heard
from pipeline.report.page import Example, write_report
from pipeline.scoring.evaluation import Evaluation, decode
from pipeline.segments import Segment

_EXAMPLE_FRAMES = 350
_MOST_FRAMES_DECODED = 6000


def write_model_report(path: Path, model: Model, evaluation: Evaluation) -> None:
    recipe, weights = model.provenance.recipe, model.recognizer.weights
    ngram = {2: "bigram", 3: "trigram"}[model.recognizer.language_model.ndim]
    facts = {
        "Scored on": _extent(Heard.of(evaluation.store.utterances, evaluation.store.hours)),
        "Trained on": _extent(model.provenance.train),
        "Tuned on": _extent(model.provenance.dev),
        "Network": str(model.classifier.network.architecture),
        "Training": f"{recipe['optimizer']} at rate {recipe['rate']:g}, {recipe['schedule']}, seed {recipe['seed']}",
        "Decoder": f"phone {ngram}, weight {weights.language:g}, prior scale {weights.prior_scale:g}, "
        f"phone bonus {weights.phone_bonus:g}",
    }
    write_report(
        path,
        title=f"Phone scores on {evaluation.store.path}",
        scores=evaluation.scores,
        history=model.provenance.history,
        facts=facts,
        example=_example(model, evaluation.store),
    )


def _extent(heard: Heard) -> str:
    return f"{duration(heard.hours)}, {counted(len(heard.speakers), 'named speaker')}"


def _example(model: Model, store: Store) -> Example:
    """The first seconds of speech in the middle utterance, however well they went."""
    utterance = store.utterances[len(store.utterances) // 2]
    reference, skipped = utterance.labels and utterance.labels.phones, 0
    if reference:
        spoken = reference.start[~np.isin(reference.phone, (IGNORED, model.inventory.silence))]
        skipped = max(int(spoken[0]) - 20, 0) if len(spoken) else 0
    frames = utterance.frames[skipped : skipped + _MOST_FRAMES_DECODED]
    blocks = list(model.classifier.log_posteriors(frames))
    shown = min(len(frames), _EXAMPLE_FRAMES)
    return Example(
        name=utterance.name,
        log_mel=frames[:shown],
        phone_posteriors=sum_states(np.concatenate(blocks)[:shown]),
        phones=model.inventory.phones,
        reference=_excerpt(reference, model.inventory, skipped, shown) if reference else None,
        recognized=_excerpt(decode(model.recognizer, frames, blocks), model.inventory, 0, shown),
    )


def _excerpt(spans: PhoneSpans, inventory: Inventory, first: int, length: int) -> list[Segment]:
    start_s, end_s = (np.clip(edges - first, 0, length) / FRAMES_PER_SECOND for edges in spans[:2])
    return [
        Segment(start, end, inventory.phones[phone])
        for start, end, phone in zip(start_s, end_s, spans.phone, strict=True)
        if end > start and phone != IGNORED
    ]
