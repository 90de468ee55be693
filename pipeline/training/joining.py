"""Several stores as one body of training speech, each with a weight. No frames are copied."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from pathlib import Path

from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.messages import counted, some
from pipeline.base.phones import Inventory
from pipeline.corpus.speakers import spelling_key
from pipeline.store.relabelling import foreign_phones, has_closures, in_inventory, with_closures_merged
from pipeline.store.store import Store, StoredUtterance

LOWEST_WEIGHT, HIGHEST_WEIGHT = 0.001, 100
_MOST_FOREIGN_SHARE = 0.2
_CHUNK_FRAMES = 60_000


@dataclass(frozen=True)
class JoinedStore(Store):
    """The utterances of several stores. `member_of` gives each one's place in `members` and `weights`, by its name.

    It has no `frames` or `corpus` of its own; `by_store` gives those of its members.
    """

    members: Sequence[Store] = ()
    weights: Sequence[float] = ()
    member_of: Mapping[str, int] = field(default_factory=dict)


def join(stores: Sequence[Store], weights: Sequence[float] | None = None) -> Store:
    """Return the stores as one, with all their phones. A lone store without a weight is returned as it is.

    Args:
        stores: Stores of one front end.
        weights: For each store, how often its speech is heard in an epoch; by default once.

    Returns:
        A store in which an utterance's name begins with its own store's number, as in `2:name`.
    """
    weights = _checked(stores, [1.0] * len(stores) if weights is None else weights)
    if weights == [1]:
        return stores[0]
    first = stores[0]
    paths: dict[str, Path] = {}
    for store in stores:
        store.require_front_end(first.config, str(first.path))
        if store.digest in paths:
            raise SettingError(
                f"{paths[store.digest]} and {store.path} hold the same speech. Name one, and give it more --weights."
            )
        paths[store.digest] = store.path
    transcribed = [store for store in stores if store.transcribed().utterances]
    inventory = _all_phones(transcribed or stores)
    keeps_closures = all(map(has_closures, transcribed))
    spellings: dict[str, str] = {}
    utterances, member_of = [], {}
    for number, store in enumerate(stores):
        own = in_inventory(store, inventory) if store.transcribed().utterances else store
        for each in (own if keeps_closures else with_closures_merged(own)).utterances:
            speaker = each.speaker and spellings.setdefault(spelling_key(each.speaker), each.speaker)
            utterances.append(replace(each, name=f"{number + 1}:{each.name}", speaker=speaker))
            member_of[utterances[-1].name] = number
    digest = hashlib.sha256(json.dumps([list(paths), weights]).encode()).hexdigest()
    path = Path(" + ".join(map(str, paths.values())))
    return JoinedStore(
        path, digest, inventory, first.frames[:0], utterances, "", first.config, stores, weights, member_of
    )


def _checked(stores: Sequence[Store], weights: Sequence[float]) -> list[float]:
    if not stores:
        raise SettingError("Name at least one store to train on.")
    if len(weights) != len(stores):
        raise SettingError(f"--weights has {counted(len(weights), 'number')} for {counted(len(stores), 'store')}.")
    for store, weight in zip(stores, weights, strict=True):
        if not LOWEST_WEIGHT <= weight <= HIGHEST_WEIGHT:
            raise SettingError(
                f"The weight of {store.path} must be from {LOWEST_WEIGHT} to {HIGHEST_WEIGHT}, not {weight:g}."
            )
    return list(map(float, weights))


def _all_phones(stores: Sequence[Store]) -> Inventory:
    """Return the phones of the store that has most, and then the few that only the others have."""
    largest = max(stores, key=lambda store: len(store.inventory.phones))
    phones = dict.fromkeys(largest.inventory.phones)
    for store in stores:
        foreign = foreign_phones(store, largest.inventory)
        if len(foreign) > _MOST_FOREIGN_SHARE * len(store.inventory.phones):
            raise CorpusError(
                f"{len(foreign)} of the {len(store.inventory.phones)} phones of {store.path} ({some(foreign, 12)}) "
                f"are not among those of {largest.path} ({some(largest.inventory.phones, 12)}). Prepare one with a "
                "--symbol-map, or both with a --phones file that lists all."
            )
        phones |= dict.fromkeys(foreign)
    return Inventory(tuple(phones))


def by_store(speech: Store) -> list[Store]:
    """Part the utterances by the store that each is from. Stores that have none are left out."""
    if not isinstance(speech, JoinedStore):
        return [speech]
    grouped: dict[int, list[StoredUtterance]] = {}
    for utterance in speech.utterances:
        grouped.setdefault(speech.member_of[utterance.name], []).append(utterance)
    return [
        replace(speech.members[number], utterances=own, inventory=speech.inventory, config=speech.config)
        for number, own in grouped.items()
    ]


def in_chunks(store: Store) -> Iterator[Store]:
    """Part the utterances, in order, into chunks of about ten minutes."""
    starts = accumulate((len(utterance.frames) for utterance in store.utterances), initial=0)
    for _, group in groupby(zip(store.utterances, starts, strict=False), lambda pair: pair[1] // _CHUNK_FRAMES):
        yield store.only(utterance for utterance, _ in group)


def weight_of(speech: Store, utterance: StoredUtterance) -> float:
    """Return how often one of the utterances is heard in an epoch."""
    return speech.weights[speech.member_of[utterance.name]] if isinstance(speech, JoinedStore) else 1.0


def held_out_elsewhere(speech: Store, training: Store, tuning: Store) -> set[str]:
    """Name the training utterances whose audio another of the stores in `speech` has as dev or test speech."""
    if not isinstance(speech, JoinedStore):
        return set()
    own = (each for each in tuning.utterances if tuning.digest == speech.digest)
    held_out = [*own, *(each for each in speech.utterances if each.split in ("dev", "test"))]
    members = {each.fingerprint: speech.member_of[each.name] for each in held_out}
    return {
        each.name
        for each in training.utterances
        if members.get(each.fingerprint) not in (None, speech.member_of[each.name])
    }
