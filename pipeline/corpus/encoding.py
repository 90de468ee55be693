"""Encoding the text and labels of utterances as indices of one phone inventory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from pipeline.base.arrays import Bools, Floats, Ints
from pipeline.base.errors import CorpusError
from pipeline.base.files import Names
from pipeline.base.messages import Findings, LeftOut
from pipeline.base.phones import ENGLISH, IGNORED, STATES_PER_PHONE, Inventory
from pipeline.corpus.annotations.intervals import Track
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.records import (
    PhoneTimes,
    Utterance,
)
from pipeline.text.lexicon import Lexicon
from pipeline.text.phone_sets import Symbols, choose_inventory
from pipeline.text.transcripts import Transcripts, Word

_STRAY = -2
_NO_STATE = -1


def encode(
    utterances: Sequence[Utterance],
    options: CorpusOptions,
    symbols: Symbols,
    fixed: Inventory | None,
    findings: Findings,
    for_alignment: bool,
) -> tuple[list[Utterance], Inventory, Lexicon | None]:
    """Choose the inventory unless it is `fixed`, and give annotated utterances `words`, `times` and unique names.

    Returns:
        The utterances that have words or times, the inventory, and the lexicon if one was used.
    """
    inventory, pronounced, lexicon = _choose_and_pronounce(utterances, options, symbols, fixed, findings, for_alignment)

    @cache
    def code_of(label: str) -> bytes:
        """Pack a label's phone, state and closure, since joining bytes is the quickest way to an array."""
        phone, state = symbols.index(label, inventory), symbols[label].state
        phone, state = _STRAY if phone is None else phone, _NO_STATE if state is None else state
        return np.array([phone, state, symbols.stop_of_closure(label, inventory)], np.int32).tobytes()

    names = Names("~")  # These names are part of the digests by which runs know their stores.
    encoded = []
    for utterance in utterances:
        name, track, times = names.claim(utterance.name), utterance.labels, None
        words = None if utterance.text is None else next(pronounced, None)
        if track is not None:
            codes = np.frombuffer(b"".join(map(code_of, track.labels)), np.int32).reshape(-1, 3).T
            times = _phone_times(track, codes, utterance.start_s, inventory.silence, findings)
        if times or words or (options.untranscribed and _is_untranscribed(utterance)):
            encoded.append(replace(utterance, name=name, labels=None, times=times, words=words or None))
        else:
            reason = "has no phone times" if words is None else "its transcript holds no words"
            findings.left_out.append(LeftOut(utterance.item, reason))
    return encoded, inventory, lexicon


def _is_untranscribed(utterance: Utterance) -> bool:
    return utterance.text is None and utterance.labels is None


def _choose_and_pronounce(
    utterances: Sequence[Utterance],
    options: CorpusOptions,
    symbols: Symbols,
    fixed: Inventory | None,
    findings: Findings,
    may_map: bool,
) -> tuple[Inventory, Iterator[tuple[Word, ...]], Lexicon | None]:
    """Return the inventory, the words of each text in turn, and the lexicon.

    Phone times alone decide the inventory unless the user gives a lexicon, and transcripts that do not fit go unused.
    """
    if options.untranscribed and all(map(_is_untranscribed, utterances)):
        return fixed or ENGLISH, iter(()), None  # Training takes the phones of the other stores, or the teacher's.
    labels: Counter[str] = Counter()
    for utterance in utterances:
        if utterance.labels is not None:
            labels.update(utterance.labels.labels.tolist())
    sources = {"the labels": symbols.count_phones(labels)} if labels else {}
    texts = [(utterance.text, utterance.text_is_phones) for utterance in utterances if utterance.text is not None]
    by_times = None
    if not texts or (sources and not options.lexicon and not options.language):
        by_times = choose_inventory(sources, options.phones, fixed, findings)
        if not texts:
            return by_times, iter(()), None
        fixed, sources = by_times, {}
    try:
        transcripts = Transcripts(
            texts,
            symbols,
            fixed,
            lexicon=options.lexicon,
            language=options.language,
            kind=options.transcripts,
            may_map=may_map,
        )
        inventory = choose_inventory(sources | transcripts.count_phones(), options.phones, fixed, findings)
        words = transcripts.pronounce(inventory, findings, surely_english=options.phones == "english")
    except CorpusError:
        if by_times is None:
            raise
        findings.notes.append(
            "Only the phone times are used: the transcripts need a --lexicon in the phones of the labels."
        )
        return by_times, iter(()), None
    return inventory, iter(words), transcripts.lexicon


def _phone_times(track: Track, codes: Ints, origin_s: float, silence: int, findings: Findings) -> PhoneTimes:
    """Encode a mended track with times from `origin_s`, joining pauses. `codes` has the shape (3, labels)."""
    phone, state, closure_of = codes
    for row in np.flatnonzero(phone == _STRAY).tolist():
        reason = f"{track.describe(row)} is not among the phones; correct it or give a --symbol-map"
        findings.left_out.append(LeftOut(track.origin, reason))
    phone = phone.clip(min=IGNORED)
    start_s, end_s = track.start_s - origin_s, track.end_s - origin_s
    if (state != _NO_STATE).any():
        return _in_three_states(start_s, end_s, phone, state)

    is_pause = (phone == silence) & (closure_of == IGNORED)
    first, last = _runs(is_pause[1:] & is_pause[:-1] & (start_s[1:] == end_s[:-1]))
    closures = closure_of[first] if (closure_of != IGNORED).any() else None
    return PhoneTimes(start_s[first], end_s[last], phone[first], closure_of=closures)


def _in_three_states(start_s: Floats, end_s: Floats, phone: Ints, number: Ints) -> PhoneTimes:
    """Fold any numbering of states onto 0, 1 and 2, and cut the phones that have none into thirds."""
    numbered = number != _NO_STATE
    lowest, highest = number[numbered].min(), number.max()
    state_count = max(STATES_PER_PHONE, highest - lowest + 1)
    state = np.where(numbered, STATES_PER_PHONE * (number - lowest + 0.5) // state_count, 0).astype(np.int32)
    first, last = _runs((phone[1:] == phone[:-1]) & (state[1:] == state[:-1]) & (number[1:] > number[:-1]))

    pieces = np.where(numbered | (phone == IGNORED), 1, STATES_PER_PHONE)[first]
    run = np.repeat(np.arange(len(first)), pieces)
    piece = np.arange(len(run)) - (np.cumsum(pieces) - pieces)[run]
    start_s, end_s = start_s[first][run], end_s[last][run]
    step_s = (end_s - start_s) / pieces[run]
    return PhoneTimes(
        start_s + piece * step_s,
        np.where(piece + 1 == pieces[run], end_s, start_s + (piece + 1) * step_s),
        phone[first][run],
        (state[first][run] + piece).astype(np.int32),
    )


def _runs(joins_previous: Bools) -> tuple[Ints, Ints]:
    """The first and last row of each run, given for all rows but the first whether they continue one."""
    first = np.flatnonzero(np.append(True, ~joins_previous))
    return first, np.append(first[1:] - 1, len(joins_previous))
