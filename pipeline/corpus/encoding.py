"""From drafts to utterances: one inventory for the whole corpus, and every label an index into it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.corpus.drafts import Draft
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.phone_sets import PhoneSet, PhoneSource, choose_inventory
from pipeline.corpus.phone_times import TimesEncoder
from pipeline.corpus.records import Findings, LeftOut, Utterance
from pipeline.corpus.symbols import Symbols
from pipeline.corpus.transcripts import Transcripts, Vocabulary
from pipeline.errors import CorpusError
from pipeline.files import Names
from pipeline.phones import Inventory


class Coding(NamedTuple):
    phone_set: PhoneSet
    vocabulary: Vocabulary | None


def choose_coding(
    drafts: Sequence[Draft],
    options: CorpusOptions,
    symbols: Symbols,
    fixed: Inventory | None,
    findings: Findings,
) -> Coding:
    labels: Counter[str] = Counter()
    for draft in drafts:
        if draft.phones is not None:
            labels.update(draft.phones.labels.tolist())
    timed = [PhoneSource("the labels", symbols.count_phones(labels))] if labels else []
    texts = [draft.transcript for draft in drafts if draft.transcript is not None]

    def with_transcripts(sources: list[PhoneSource], inventory: Inventory | None) -> Coding:
        transcripts = Transcripts(texts, options, symbols, inventory)
        sources = sources + transcripts.phone_sources()
        phone_set = PhoneSet(choose_inventory(sources, options.phones, inventory, findings), symbols)
        return Coding(phone_set, transcripts.pronounce(phone_set, findings))

    if texts and (not timed or options.lexicon is not None):
        return with_transcripts(timed, fixed)
    inventory = choose_inventory(timed, options.phones, fixed, findings)
    if texts:
        try:
            return with_transcripts([], inventory)
        except CorpusError:
            findings.notes.append(
                "Only the phone times are used: the transcripts need a --lexicon in the phones of the labels."
            )
    return Coding(PhoneSet(inventory, symbols), None)


def encode(drafts: Sequence[Draft], coding: Coding, findings: Findings) -> list[Utterance]:
    encoder = TimesEncoder(coding.phone_set, findings)
    names = Names("~")  # These names are part of the digests by which runs know their stores.
    utterances = []
    for draft in drafts:
        name = names.claim(draft.name)
        times = None if draft.phones is None else encoder.encode(draft.phones, draft.start_s)
        words = coding.vocabulary.encode(draft.transcript) if coding.vocabulary and draft.transcript else None
        if times is None and not words:
            reason = "has no phone times" if words is None else "its transcript holds no words"
            findings.left_out.append(LeftOut(draft.item, reason))
            continue
        utterances.append(
            Utterance(
                name,
                draft.recording,
                draft.start_s,
                draft.end_s,
                draft.speaker,
                draft.split,
                times,
                words or None,
                draft.tier,
                draft.textgrid,
                draft.label_files,
                draft.labels_end,
                draft.model_labelled,
            )
        )
    return utterances
