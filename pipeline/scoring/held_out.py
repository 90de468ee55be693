"""Whether scored speech is held out: whether the model was trained or tuned on it, or on its speakers."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pipeline.base.messages import counted, some
from pipeline.base.provenance import Fingerprinted, SpeechRecord
from pipeline.corpus.paths import split_named
from pipeline.corpus.speakers import spelling_key


class Overlap(NamedTuple):
    """What scored speech shares with a model's own.

    `reasons` say why a score is not held out, and `doubts` what could not be told.
    """

    reasons: list[str]
    doubts: list[str]


def record_in(corpus: Path | str, record: SpeechRecord) -> SpeechRecord:
    """Mark the speakers of `record` as those of the corpus at that path."""
    return replace(record, corpora={_corpus_key(Path(corpus).resolve()): record.speakers})


def find_overlap(
    trained_on: SpeechRecord,
    tuned_on: SpeechRecord,
    scored: Sequence[Fingerprinted],
    corpus: Path | str,
    others: Sequence[Fingerprinted] = (),
) -> Overlap:
    """Find what `scored` shares with the speech that a model was trained and tuned on.

    A recording counts wherever it is found, and a speaker's name only within the same corpus. `others` is more speech
    from `corpus`, which helps to recognize it.
    """
    root = Path(corpus).resolve()
    keys = set(map(_corpus_key, (root, *root.parents)))
    known = trained_on + tuned_on
    is_known_by_path = not keys.isdisjoint(known.corpora)
    is_known_by_recordings = not {each.file_fingerprint for each in (*scored, *others)}.isdisjoint(
        known.file_fingerprints
    )
    names = {spelling_key(each.speaker): each.speaker for each in scored if each.speaker}
    reasons, namesakes = [], set(map(spelling_key, known.speakers)) & names.keys()
    for record, use in ((trained_on, "trained"), (tuned_on, "tuned")):
        fingerprints = set(record.fingerprints)
        same = [each for each in scored if each.fingerprint in fingerprints]
        if same:
            reasons.append(f"The model was {use} on {len(same):,} of these {counted(len(scored), 'utterance')}.")
        recut = {each.file_fingerprint for each in scored if each.fingerprint not in fingerprints}
        if files := recut.intersection(record.file_fingerprints):
            reasons.append(f"The model was {use} on other cuts of {len(files):,} of these recordings.")
        speakers = [each.speaker for each in same if each.speaker]
        speakers += [name for key in keys for name in record.corpora.get(key, ())]
        if is_known_by_recordings and not is_known_by_path:
            speakers += record.speakers
        if shared := names.keys() & map(spelling_key, speakers):
            listed = some(sorted(names[key] for key in shared))
            reasons.append(f"The model was {use} on {len(shared):,} of these speakers: {listed}.")
            namesakes -= shared
    has_unnamed_store = any(trained_on.corpora.get(key) == [] for key in keys)
    if not trained_on.speakers or has_unnamed_store or any(each.speaker is None for each in scored):
        reasons.append(
            "Some speakers are unknown, here or in training, so they may be the same. Name them with --speakers."
        )
    doubt = (
        f"The model has heard speakers named {some(sorted(names[key] for key in namesakes))}, but nothing shows that "
        "they were of this corpus. If they are the same people, this score is not held out."
    )
    return Overlap(reasons, [doubt] if namesakes else [])


def _corpus_key(root: Path) -> str:
    """A digest of the path that is the same for the parts of a corpus, such as `cv_train` and `cv_test`."""
    parts = []
    for name in root.parts:
        splits = (word for word in re.finditer(r"[^\W\d_]+", name) if split_named(word[0]))
        parts.append(f"{name[: split.start()]}*" if (split := next(splits, None)) else name)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
