"""Whether a model has heard the speech that it is scored on."""

from pipeline.corpus.store import Store
from pipeline.corpus.wording import counted, some
from pipeline.provenance import Provenance


def reasons_not_held_out(provenance: Provenance, store: Store) -> list[str]:
    reasons = []
    for heard, use in ((provenance.train, "trained"), (provenance.dev, "tuned")):
        fingerprints = set(heard.fingerprints)
        same = [utterance for utterance in store.utterances if utterance.fingerprint in fingerprints]
        if same:
            reasons.append(
                f"The model was {use} on {len(same):,} of these {counted(len(store.utterances), 'utterance')}."
            )
        files = set(heard.file_fingerprints) & {
            utterance.file_fingerprint for utterance in store.utterances if utterance.fingerprint not in fingerprints
        }
        if files:
            reasons.append(f"The model was {use} on other cuts of {len(files):,} of these recordings.")
        speakers = {utterance.speaker for utterance in same} | set(heard.speakers)
        if shared := [speaker for speaker in store.speakers if speaker in speakers]:
            reasons.append(f"The model was {use} on {len(shared):,} of these speakers: {some(shared)}.")
    if not provenance.train.speakers or any(utterance.speaker is None for utterance in store.utterances):
        reasons.append(
            "Some speakers are unknown, here or in training, so they may be the same. "
            "Name them with --speakers when you prepare the corpus."
        )
    return reasons
