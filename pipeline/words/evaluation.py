"""Scoring a recipe over folds, DTW over the same folds, or a saved model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pipeline.arrays import Ints
from pipeline.corpus.speakers import spelling_key
from pipeline.corpus.wording import counted, some
from pipeline.errors import CorpusError
from pipeline.parallel import parallel_map
from pipeline.progress import Progress
from pipeline.provenance import Provenance
from pipeline.scoring.overlap import find_overlap
from pipeline.words.folds import Fold, Plan, plan_folds
from pipeline.words.model import WordModel
from pipeline.words.recipe import WordRecipe
from pipeline.words.recognizer import Fitted, fit_recognizer, stops_on_dev
from pipeline.words.scores import WordScores
from pipeline.words.templates import Templates

Result = TypeVar("Result")


def cross_validate(
    templates: Templates, recipe: WordRecipe, progress: Progress, *, speaker_dependent: bool
) -> WordScores:
    plan = plan_folds(templates.tokens, speaker_dependent=speaker_dependent, with_dev=stops_on_dev(recipe))
    fitted = list(_over_folds(partial(fit_recognizer, templates.labelled(), recipe=recipe), plan, progress))
    recognized = [
        each.recognizer.probabilities(templates.values[fold.test, 0]).argmax(axis=1)
        for each, fold in zip(fitted, plan.folds, strict=True)
    ]
    architecture = fitted[0].recognizer.network.architecture
    return _scores(
        templates,
        plan,
        recognized,
        method=f"{recipe.features.front_end}, network {architecture}, {recipe.training.optimizer}",
        stopping_epochs=[each.epoch for each in fitted],
        curves=_mean_curves(fitted),
    )


def match_templates(templates: Templates, front_end: str, progress: Progress, *, speaker_dependent: bool) -> WordScores:
    """The tokens must have kept their frames."""
    from pipeline.words import dtw  # Numba is slow to import.

    plan = plan_folds(templates.tokens, speaker_dependent=speaker_dependent, with_dev=False)
    frames = [token.vectors for token in templates.tokens if token.vectors is not None]
    recognized = list(_over_folds(partial(dtw.match_fold, frames=frames, data=templates.labelled()), plan, progress))
    return _scores(templates, plan, recognized, method=f"{front_end}, DTW template matching")


def score_model(model: WordModel, templates: Templates, corpus: Path) -> WordScores:
    """Score a saved model on a corpus, or on its test part if it has one."""
    has_test = any(token.split == "test" for token in templates.tokens)
    in_part = {row: token for row, token in enumerate(templates.tokens) if token.split == "test" or not has_test}
    spelling = {spelling_key(word): word for word in templates.vocabulary}
    names = [spelling.get(spelling_key(word), word) for word in model.vocabulary]
    known = {row: token for row, token in in_part.items() if token.clip.word in set(names)}
    if not known:
        raise CorpusError(
            f"The model knows none of these words ({some(templates.vocabulary)}). It has {some(model.vocabulary)}."
        )
    overlaps, caveats = find_overlap(model.trained_on, model.tuned_on, [*known.values()], corpus, templates.tokens)
    if unknown := [token.clip.word for row, token in in_part.items() if row not in known]:
        words = some(dict.fromkeys(unknown))
        caveats.append(f"{counted(len(unknown), 'clip')} not scored, as the model lacks their words: {words}.")
    best = model.recognizer.probabilities(templates.values[list(known), 0]).argmax(axis=1)
    return WordScores.of(
        [token.clip for token in known.values()],
        [names[number] for number in best],
        method=f"{model.front_end.settings.front_end}, network {model.recognizer.network.architecture}",
        protocol="saved model",
        protocol_description="the corpus's own test part" if has_test else "every clip, with no training",
        held_out=not overlaps,
        caveats=overlaps + caveats,
        classes=names,
    )


def with_phone_model_overlap(
    scores: WordScores, phone_model: Provenance, templates: Templates, corpus: Path
) -> WordScores:
    """Add to `scores` whether the phone model of the front end has heard the scored speakers."""
    speakers = {row.speaker for row in scores.speakers}
    scored = [token for token in templates.tokens if token.speaker in speakers]
    reasons, doubts = find_overlap(phone_model.train, phone_model.dev, scored, corpus, templates.tokens)
    said = [each.replace("The model", "The phone model", 1) for each in reasons + doubts]
    return replace(scores, held_out=scores.held_out and not reasons, caveats=[*dict.fromkeys(scores.caveats + said)])


def _over_folds(work: Callable[[Fold], Result], plan: Plan, progress: Progress) -> Iterator[Result]:
    progress.advance("Folds", 0, len(plan.folds))
    for done, result in enumerate(parallel_map(work, plan.folds, local="processes", portable=True), 1):
        progress.advance("Folds", done, len(plan.folds))
        yield result


def _scores(templates: Templates, plan: Plan, recognized: Sequence[Ints], **context: Any) -> WordScores:
    vocabulary, targets = templates.vocabulary, templates.targets()
    rows = np.concatenate([fold.test for fold in plan.folds])
    unheard = sum(int(np.isin(targets[fold.test], targets[fold.train], invert=True).sum()) for fold in plan.folds)
    remarks = [f"{counted(unheard, 'clip')} had to be wrong, with no take of the word to train on."] if unheard else []
    return WordScores.of(
        [templates.tokens[row].clip for row in rows],
        [vocabulary[number] for number in np.concatenate(recognized)],
        protocol=plan.protocol,
        protocol_description=plan.description,
        held_out=not plan.caveats,
        caveats=plan.caveats + remarks,
        classes=vocabulary,
        **context,
    )


def _mean_curves(fitted: Sequence[Fitted]) -> dict[str, list[float]]:
    """A fold that ended early keeps its last error."""
    epochs = max(len(each.errors["train"]) for each in fitted)
    curves = {}
    for part in Fold._fields:
        if all(part in each.errors for each in fitted):
            padded = [np.pad(each.errors[part], (0, epochs - len(each.errors[part])), "edge") for each in fitted]
            curves[part] = np.mean(padded, axis=0).round(3).tolist()
    return curves
