"""Realigned labels, which belong to a run or a study and not to the store."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.corpus.records import LeftOut
from pipeline.corpus.store import Store
from pipeline.formats import tensors
from pipeline.labels import Labels, PhoneSpans
from pipeline.training.realignment import Relabelled

LABELS_VERSION = 1
_KIND = "label set"


def save_labels(path: Path, relabelled: Relabelled) -> None:
    arrays, names = {}, {}
    for role, store in relabelled.stores.items():
        labels = {u.name: u.labels for u in store.utterances if u.labels}
        names[role] = [(name, len(each.states), len(each.phones.phone)) for name, each in labels.items()]
        arrays[f"{role}.states"] = np.concatenate([each.states for each in labels.values()])
        arrays[f"{role}.phones"] = np.hstack([np.array(each.phones, np.int32) for each in labels.values()])
    tensors.write(path, _KIND, LABELS_VERSION, arrays, names | {"left_out": relabelled.left_out})


def load_labels(path: Path, stores: Mapping[str, Store]) -> Relabelled:
    arrays, description = tensors.read(path, _KIND, LABELS_VERSION)

    def labelled(role: str, store: Store) -> Store:
        names, frame_counts, phone_counts = zip(*description[role], strict=True)
        states = np.split(arrays[f"{role}.states"], np.cumsum(frame_counts)[:-1])
        phones = np.split(arrays[f"{role}.phones"], np.cumsum(phone_counts)[:-1], axis=1)
        labels = {name: Labels(s, PhoneSpans(*p)) for name, s, p in zip(names, states, phones, strict=True)}
        return store.only(replace(u, labels=labels[u.name]) for u in store.utterances if u.name in labels)

    left_out = [LeftOut(*row) for row in description["left_out"]]
    return Relabelled({role: labelled(role, store) for role, store in stores.items()}, left_out)
