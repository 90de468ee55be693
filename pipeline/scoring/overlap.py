"""Whether a model has heard the speech that it is scored on."""

from collections.abc import Sequence

from pipeline.corpus.wording import counted, some
from pipeline.provenance import Heard, Spoken


def reasons_not_held_out(trained_on: Heard, tuned_on: Heard, scored: Sequence[Spoken]) -> list[str]:
    reasons = []
    for heard, use in ((trained_on, "trained"), (tuned_on, "tuned")):
        fingerprints = set(heard.fingerprints)
        same = [each for each in scored if each.fingerprint in fingerprints]
        if same:
            reasons.append(f"The model was {use} on {len(same):,} of these {counted(len(scored), 'utterance')}.")
        others = {each.file_fingerprint for each in scored if each.fingerprint not in fingerprints}
        if files := others.intersection(heard.file_fingerprints):
            reasons.append(f"The model was {use} on other cuts of {len(files):,} of these recordings.")
        speakers = {each.speaker for each in same} | set(heard.speakers)
        if shared := sorted({each.speaker for each in scored if each.speaker and each.speaker in speakers}):
            reasons.append(f"The model was {use} on {len(shared):,} of these speakers: {some(shared)}.")
    if not trained_on.speakers or any(each.speaker is None for each in scored):
        reasons.append(
            "Some speakers are unknown, here or in training, so they may be the same. Name them with --speakers."
        )
    return reasons
