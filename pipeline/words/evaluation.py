"""Word error rates: of a recipe over folds, of DTW over the same folds, or of a saved model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.base.arrays import Ints
from pipeline.base.errors import CorpusError
from pipeline.base.messages import Progress, counted, some
from pipeline.base.provenance import Provenance
from pipeline.corpus.speakers import spelling_key
from pipeline.scoring.folds import over_folds
from pipeline.scoring.held_out import find_overlap
from pipeline.scoring.intervals import Interval, has_interval, share_interval
from pipeline.scoring.results import Confusion
from pipeline.words import dtw
from pipeline.words.corpus import Clip
from pipeline.words.model import Fitted, WordClassifier, fit_recognizer, stops_on_dev
from pipeline.words.recipe import WordRecipe
from pipeline.words.templates import Fold, Plan, Templates, plan_folds


class SpeakerErrors(NamedTuple):
    """The word errors of one speaker. The rate is in percent."""

    speaker: str | None
    error_rate: float
    errors: int
    clips: int


@dataclass(frozen=True)
class WordScores:
    """The word error of a recipe, of DTW or of a saved model, and what is needed to read it.

    Attributes:
        error_rate: `errors` in percent of `clips`.
        interval: Its 95% interval over the speakers; None where fewer than two are known.
        method: The front end and the recognizer.
        protocol: How the clips were divided, which `protocol_description` spells out.
        held_out: Whether the scored speakers are new to the recognizer.
        caveats: What a reader of the figures must know.
        speakers: The errors of each speaker.
        classes: The words.
        confusions: The pairs of spoken and recognized words, most frequent first.
        stopping_epochs: The epoch whose weights each fold kept.
        curves: For `train`, `dev` and `test`, the mean error over the folds after each epoch.

    >>> scores = pipeline.evaluate_words("digits/", epochs=2, copies=0)
    >>> scores.protocol, len(scores.classes)
    ('leave-one-speaker-out', 10)
    """

    error_rate: float
    interval: Interval | None
    errors: int
    clips: int
    method: str
    protocol: str
    protocol_description: str
    held_out: bool
    caveats: list[str]
    speakers: list[SpeakerErrors]
    classes: list[str]
    confusions: list[Confusion]
    stopping_epochs: list[int] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, clips: Sequence[Clip], recognized: Sequence[str], **context: Any) -> WordScores:
        """Score the words `recognized` for `clips`. `context` has the fields that do not follow from them."""
        totals = Counter(clip.speaker for clip in clips)
        errors = Counter(clip.speaker for clip, word in zip(clips, recognized, strict=True) if word != clip.word)
        speakers = [
            SpeakerErrors(speaker, 100 * errors[speaker] / total, errors[speaker], total)
            for speaker, total in sorted(totals.items(), key=lambda pair: pair[0] or "")
        ]
        pairs = Counter(zip((clip.word for clip in clips), recognized, strict=True))
        return cls(
            error_rate=100 * errors.total() / len(clips),
            interval=share_interval([errors[s] for s in totals], [*totals.values()]) if has_interval(totals) else None,
            errors=errors.total(),
            clips=len(clips),
            speakers=speakers,
            confusions=[Confusion(*pair, count) for pair, count in pairs.most_common()],
            **context,
        )

    def to_json(self) -> dict[str, Any]:
        """The scores as plain dicts and lists, as `words evaluate --json` prints them."""
        return asdict(self) | {
            "interval": self.interval and self.interval._asdict(),
            "speakers": [row._asdict() for row in self.speakers],
            "confusions": [confusion._asdict() for confusion in self.confusions],
        }


def cross_validate(
    templates: Templates, recipe: WordRecipe, progress: Progress, *, speaker_dependent: bool
) -> WordScores:
    """Train a recognizer on each fold, and score it on that fold's test clips."""
    plan = plan_folds(templates.tokens, speaker_dependent=speaker_dependent, with_dev=stops_on_dev(recipe))
    fitted = list(over_folds(partial(fit_recognizer, templates.labelled(), recipe=recipe), plan.folds, progress))
    recognized = [
        each.recognizer.probabilities(templates.values[fold.test, 0]).argmax(axis=1)
        for each, fold in zip(fitted, plan.folds, strict=True)
    ]
    architecture = fitted[0].recognizer.network.architecture
    return _scores(
        templates,
        plan,
        recognized,
        method=f"{recipe.features.front_end}, network {architecture}, {recipe.training.optimization.optimizer}",
        stopping_epochs=[each.epoch for each in fitted],
        curves=_mean_curves(fitted),
    )


def match_templates(templates: Templates, front_end: str, progress: Progress, *, speaker_dependent: bool) -> WordScores:
    """Score DTW template matching over the folds. The tokens must have kept their frames."""
    plan = plan_folds(templates.tokens, speaker_dependent=speaker_dependent, with_dev=False)
    frames = [token.vectors for token in templates.tokens if token.vectors is not None]
    recognized = list(
        over_folds(partial(dtw.match_fold, frames=frames, data=templates.labelled()), plan.folds, progress)
    )
    return _scores(templates, plan, recognized, method=f"{front_end}, DTW template matching")


def score_model(model: WordClassifier, templates: Templates, corpus: Path) -> WordScores:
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
    """Add to `scores` whether the front end's phone model was trained on the scored speakers."""
    speakers = {row.speaker for row in scores.speakers}
    scored = [token for token in templates.tokens if token.speaker in speakers]
    reasons, doubts = find_overlap(phone_model.train, phone_model.dev, scored, corpus, templates.tokens)
    said = [each.replace("The model", "The phone model", 1) for each in reasons + doubts]
    return replace(scores, held_out=scores.held_out and not reasons, caveats=[*dict.fromkeys(scores.caveats + said)])


def _scores(templates: Templates, plan: Plan, recognized: Sequence[Ints], **context: Any) -> WordScores:
    vocabulary, targets = templates.vocabulary, templates.targets()
    rows = np.concatenate([fold.test for fold in plan.folds])
    untrained = sum(int(np.isin(targets[fold.test], targets[fold.train], invert=True).sum()) for fold in plan.folds)
    remarks = (
        [f"{counted(untrained, 'clip')} had to be wrong, with no take of the word to train on."] if untrained else []
    )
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
    """Each part's error per epoch, averaged over the folds. One that ended early keeps its last error."""
    epochs = max(len(each.errors["train"]) for each in fitted)
    curves = {}
    for part in Fold._fields:
        if all(part in each.errors for each in fitted):
            padded = [np.pad(each.errors[part], (0, epochs - len(each.errors[part])), "edge") for each in fitted]
            curves[part] = np.mean(padded, axis=0).round(3).tolist()
    return curves
