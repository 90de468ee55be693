"""Putting a store's labels into the terms of a model that was trained on another."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pipeline.base.arrays import Ints
from pipeline.base.errors import CorpusError
from pipeline.base.phones import IGNORED, STATES_PER_PHONE, FrameLabels, Inventory, PhoneSpans
from pipeline.store.store import Store, StoredUtterance
from pipeline.text.phone_sets import STOP_OF_CLOSURE
from pipeline.text.transcripts import Word

_MOST_FOREIGN_SHARE = 0.2


def foreign_phones(store: Store, inventory: Inventory) -> list[str]:
    """Return the store's phones that `inventory` lacks."""
    return [phone for phone in store.inventory.phones if phone not in inventory.index]


def in_inventory(store: Store, inventory: Inventory, *, without: Collection[str] = ()) -> Store:
    """Match phones by name. Those in `without`, and a few that `inventory` lacks, become IGNORED; many are an error."""
    if store.inventory == inventory and not without:
        return store
    foreign = foreign_phones(store, inventory)
    if len(foreign) > _MOST_FOREIGN_SHARE * len(store.inventory.phones):
        raise CorpusError(
            f"{len(foreign)} of the {len(store.inventory.phones)} phones of {store.path} are not the model's "
            f"({' '.join(foreign[:12])}). Prepare both corpora with the same --phones, or train on this one."
        )
    # The last entry takes IGNORED to itself.
    kept = {phone: number for phone, number in inventory.index.items() if phone not in without}
    new_phone = np.array([*(kept.get(phone, IGNORED) for phone in store.inventory.phones), IGNORED])
    utterances = [_renumbered(utterance, new_phone) for utterance in store.utterances]
    return replace(store, inventory=inventory, utterances=utterances)


def _renumbered(utterance: StoredUtterance, new_phone: Ints) -> StoredUtterance:
    labels, closure_of, words = utterance.labels, utterance.closure_of, utterance.words
    if labels:
        phones, states = np.divmod(labels.states, STATES_PER_PHONE)
        states += STATES_PER_PHONE * new_phone[phones]
        states[new_phone[phones] == IGNORED] = IGNORED
        labels = FrameLabels(states, labels.phones._replace(phone=new_phone[labels.phones.phone]))
    if words:
        words = tuple(_renumbered_word(word, new_phone) for word in words)
    closure_of = None if closure_of is None else new_phone[closure_of]
    return replace(utterance, labels=labels, closure_of=closure_of, words=words)


def _renumbered_word(word: Word, new_phone: Ints) -> Word:
    renumbered = (tuple(new_phone[list(phones)].tolist()) for phones in word.pronunciations)
    return word.keeping({number: phones for number, phones in enumerate(renumbered) if IGNORED not in phones})


def has_closures(store: Store) -> bool:
    """Tell whether any labels set the closures of stops apart, as TIMIT's do."""
    return any(utterance.closure_of is not None for utterance in store.utterances)


def with_closures_merged(store: Store) -> Store:
    """TIMIT's labels as a dictionary has them: a closure joins the stop after it, or becomes its own stop."""
    stops = [store.inventory.index[stop] for stop in STOP_OF_CLOSURE.values() if stop in store.inventory.index]
    return store.only(_closures_merged(utterance, stops) for utterance in store.utterances)


def _closures_merged(utterance: StoredUtterance, stops: list[int]) -> StoredUtterance:
    if utterance.labels is None or utterance.closure_of is None:
        return utterance
    start, end, phone = utterance.labels.phones
    is_closure = utterance.closure_of != IGNORED
    joins_next = is_closure & np.isin(np.append(phone[1:], IGNORED), stops)
    start = np.where(np.roll(joins_next, 1), np.roll(start, 1), start)
    phone = np.where(is_closure, utterance.closure_of, phone)
    spans = PhoneSpans(start[~joins_next], end[~joins_next], phone[~joins_next])
    return replace(utterance, labels=FrameLabels(spans.even_states(len(utterance.frames)), spans), closure_of=None)


def in_terms_of(training: Store, other: Store) -> Store:
    """`other`, fit to measure a network that is trained on `training`."""
    other.require_front_end(training.config, str(training.path))
    other = in_inventory(other, training.inventory)
    return other if has_closures(training) else with_closures_merged(other)
