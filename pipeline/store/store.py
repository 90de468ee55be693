"""The store: a corpus's log-Mel frames, labels and transcripts, on disk and memory-mapped."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from pipeline.base.arrays import Floats, Ints
from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.files import write_text
from pipeline.base.messages import counted, duration, some
from pipeline.base.phones import ENGLISH, IGNORED, FrameLabels, Inventory, PhoneSpans
from pipeline.base.provenance import fingerprint_of
from pipeline.corpus.records import LabelSearch, Split
from pipeline.corpus.summary import STORE_FRAMES, STORE_INDEX
from pipeline.features.config import DEFAULT_FRONT_END, FeatureSource, FrontEndConfig
from pipeline.features.paired import joined, paired
from pipeline.store.sources import SourceFile, changes
from pipeline.text.transcripts import Word

STORE_VERSION = 2
INDEX = STORE_INDEX
_FRAMES, _STATES, _PHONES = STORE_FRAMES, "states.i16", "phones.i32"
FEATURES = "features.bin"
STORE_FILES = (INDEX, _FRAMES, _STATES, _PHONES, FEATURES)
_PHONE_COLUMNS = 4

Detail = Literal["states", "phones", "none", "untranscribed"]
"""How finely the corpus timed an utterance. An untranscribed one has no words either."""


class Excerpt(NamedTuple):
    """A stretch of a recording. `channel` counts from 0 and None is the mix; an `end_s` of None is its end."""

    path: str
    channel: int | None = None
    start_s: float = 0.0
    end_s: float | None = None


@dataclass(frozen=True)
class StoredUtterance:
    """An utterance's frames, with its labels and words if it has them.

    The fingerprints know the samples, and the file that they are from, under any name. `excerpt` says where the
    samples are; a store of format version 1 knows only the file.
    `closure_of` is as in `PhoneTimes`, or None. `model_labelled` says that the labels are phonepipe's own
    unedited output, which may be trained on but is never a reference. `attributes` are the corpus's, such as `gender`.
    """

    name: str
    speaker: str | None
    split: Split | None
    fingerprint: int
    file_fingerprint: int
    frames: Floats
    detail: Detail
    labels: FrameLabels | None
    closure_of: Ints | None
    words: tuple[Word, ...] | None
    first_frame: int = 0
    model_labelled: bool = False
    excerpt: Excerpt | None = None
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Store:
    """Some or all of a store's utterances. `digest` changes with anything that the content depends on.

    `corpus` is the folder that it was made from, and `config` says how its `frames` were made.
    """

    path: Path
    digest: str
    inventory: Inventory
    frames: Floats
    utterances: Sequence[StoredUtterance]
    corpus: str = ""
    config: FrontEndConfig = DEFAULT_FRONT_END

    @property
    def bands(self) -> int:
        return self.config.bands

    @property
    def frame_count(self) -> int:
        return sum(len(utterance.frames) for utterance in self.utterances)

    @property
    def hours(self) -> float:
        return self.frame_count / self.config.frames_per_second / 3600

    @property
    def speakers(self) -> list[str]:
        return sorted({utterance.speaker for utterance in self.utterances if utterance.speaker is not None})

    def require_front_end(self, config: FrontEndConfig, whose: str, *, log_mel_will_do: bool = False) -> None:
        """Raise CorpusError, with both settings, unless the frames are those that `config` makes.

        With `log_mel_will_do`, the log-Mel frames that a store keeps beside other features will do.
        """
        if needed := config.options_unlike(
            self.config.log_mel_only() if log_mel_will_do and not config.source else self.config
        ):
            raise CorpusError(
                f"{self.path} was prepared with {self.config.options_unlike(config)}, and {whose} has {needed}. "
                f"Prepare it with {needed} in their place."
            )

    def only(self, utterances: Iterable[StoredUtterance]) -> Store:
        return replace(self, utterances=list(utterances))

    def labelled(self) -> Store:
        return self.only(utterance for utterance in self.utterances if utterance.labels)

    def transcribed(self) -> Store:
        return self.only(utterance for utterance in self.utterances if utterance.detail != "untranscribed")

    def sample(self, frame_count: int) -> Store:
        """Utterances from all over the store, with about that many frames in all."""
        order = np.random.default_rng(0).permutation(len(self.utterances))
        lengths = np.array([len(self.utterances[number].frames) for number in order])
        chosen = order[np.cumsum(lengths) - lengths < frame_count]
        return self.only(self.utterances[number] for number in np.sort(chosen))


class _IndexRow(NamedTuple):
    name: str
    speaker: str | None
    split: Split | None
    fingerprint: int
    file_fingerprint: int
    frame_count: int
    detail: Detail
    phone_count: int
    words: list[int] | None
    model_labelled: bool = False
    stretch: tuple[int | None, float, float | None] = (None, 0.0, None)


class _Versioned(BaseModel):
    version: int


class Header(_Versioned):
    """The part of store.json that tells which corpus a store is of, and whether it is up to date."""

    corpus: str
    digest: str


class Origin(BaseModel):
    """What `changes` needs to tell whether a store is stale. Version 1 has only the recordings."""

    sources: list[SourceFile]
    guesses: list[SourceFile] = []
    search: LabelSearch = LabelSearch()


class _Index(Header, Origin):
    bands: int
    front_end: dict[str, Any] = {}
    phones: tuple[str, ...]
    vocabulary: list[Word]
    utterances: list[_IndexRow]
    attributes: dict[str, dict[str, str]] = {}


def with_frames(store: Store, config: FrontEndConfig, frames: Iterable[Floats]) -> Store:
    """Return the store with other `frames` for each of its utterances.

    Many live in a nameless temporary file, so they need no memory of their own and leave nothing behind.
    """
    whole = joined(frames, (store.frame_count, config.bands), np.float32)
    ends = accumulate(len(utterance.frames) for utterance in store.utterances)
    utterances = [
        replace(utterance, frames=whole[end - len(utterance.frames) : end], first_frame=end - len(utterance.frames))
        for utterance, end in zip(store.utterances, ends, strict=True)
    ]
    return replace(store, config=config, frames=whole, utterances=utterances)


def with_rows(store: Store, source: FeatureSource, rows: NDArray[Any]) -> Store:
    """Return the store with other features beside its log-Mel frames: `rows` has one utterance's after the other."""
    counts = [source.row_count(len(utterance.frames)) for utterance in store.utterances]
    rows, step = rows.reshape(sum(counts), source.width), source.frames_per_row
    utterances = [
        replace(utterance, frames=paired(utterance.frames, rows, step, (end - count) * step))
        for utterance, count, end in zip(store.utterances, counts, accumulate(counts), strict=True)
    ]
    return replace(store, config=replace(store.config, source=source), utterances=utterances)


def write_store(
    folder: Path,
    utterances: Iterable[StoredUtterance],
    *,
    corpus: Path,
    digest: str,
    config: FrontEndConfig,
    inventory: Inventory,
    origin: Origin,
) -> None:
    """Fill `folder`, one utterance at a time."""
    entries = []
    attributes = {}
    vocabulary: dict[Word, int] = {}
    with ExitStack() as stack:
        files = [stack.enter_context((folder / name).open("wb")) for name in (_FRAMES, _STATES, _PHONES)]
        for utterance in utterances:
            frames, _, phones = arrays = _arrays(utterance)
            for file, array in zip(files, arrays, strict=True):
                file.write(array.data)
            words = utterance.words and [vocabulary.setdefault(w, len(vocabulary)) for w in utterance.words]
            identity = (
                utterance.name,
                utterance.speaker,
                utterance.split,
                utterance.fingerprint,
                utterance.file_fingerprint,
            )
            content = (len(frames), utterance.detail, len(phones), words or None, utterance.model_labelled)
            entries.append(_IndexRow(*identity, *content, (utterance.excerpt or Excerpt(""))[1:]))
            if utterance.attributes:
                attributes[utterance.name] = dict(utterance.attributes)
    index = _Index(
        version=STORE_VERSION,
        corpus=str(corpus.resolve()),
        digest=digest,
        bands=config.bands,
        front_end=config.to_json(),
        phones=inventory.phones,
        vocabulary=list(vocabulary),
        utterances=entries,
        attributes=attributes,
        **dict(origin),
    )
    (folder / INDEX).write_text(index.model_dump_json(), encoding="utf-8")


def renew_origin(path: Path, origin: Origin) -> None:
    """Record files that have changed in ways that leave the content of the store as it is."""
    index = _Index.model_validate_json((path / INDEX).read_bytes())
    recorded = Origin.model_construct(sources=index.sources, guesses=index.guesses, search=index.search)
    if _without_times(recorded) != _without_times(origin):
        write_text(path / INDEX, index.model_copy(update=dict(origin)).model_dump_json())


def renew_attributes(store: Store, attributes: Mapping[str, Mapping[str, str]]) -> Store:
    """Record the attributes of the utterances, given by name. No digest rests on them, so any format can take them."""
    if all(each.attributes == attributes[each.name] for each in store.utterances):
        return store
    index = json.loads((store.path / INDEX).read_bytes())
    index["attributes"] = {each.name: dict(attributes[each.name]) for each in store.utterances}
    write_text(store.path / INDEX, json.dumps(index))
    return store.only(replace(each, attributes=attributes[each.name]) for each in store.utterances)


def _without_times(origin: Origin) -> list[object]:
    files = [{source.path: source.sha256 for source in sources} for sources in (origin.sources, origin.guesses)]
    return [*files, *map(list, origin.search)]


def _arrays(utterance: StoredUtterance) -> tuple[Floats, Ints, Ints]:
    states: Ints = np.full(len(utterance.frames), IGNORED, "<i2")
    phones: Ints = np.empty((0, _PHONE_COLUMNS), "<i4")
    if utterance.labels:
        states[:] = utterance.labels.states
        closure_of = IGNORED if utterance.closure_of is None else utterance.closure_of
        phones = np.stack(np.broadcast_arrays(*utterance.labels.phones, closure_of), axis=1).astype("<i4")
    return np.ascontiguousarray(utterance.frames, "<f4"), states, phones


def read_header(path: Path) -> Header | None:
    """None if `path` is not a store."""
    try:
        return Header.model_validate_json((path / INDEX).read_bytes())
    except OSError, ValidationError:
        return None


def stored_words(path: Path) -> dict[str, list[Word]]:
    """Read the words of a store's utterances, by name, without its arrays. A damaged store has none."""
    try:
        index = _Index.model_validate_json((path / INDEX).read_bytes())
    except OSError, ValidationError:
        return {}
    return {row.name: [index.vocabulary[word] for word in row.words or ()] for row in index.utterances}


def refuse_newer(path: Path) -> None:
    """Raise for a store of a later format, of which nothing but the version is assumed."""
    try:
        version = _Versioned.model_validate_json((path / INDEX).read_bytes()).version
    except OSError, ValidationError:
        return
    if version > STORE_VERSION:
        raise CorpusError(
            f"{path} has the newer store format {version}, and this phonepipe reads up to {STORE_VERSION}. "
            "Upgrade phonepipe."
        )


def open_store(path: Path, *, allow_stale: bool = False) -> Store:
    """Map a store's files into memory. One whose sources have changed is refused, unless `allow_stale`."""
    header = read_header(path)
    if header is None or header.version > STORE_VERSION:
        refuse_newer(path)
        cause = "is not a store" if path.exists() else "does not exist"
        raise CorpusError(f"{path} {cause}. Make a store with: phonepipe prepare CORPUS -o STORE")
    if header.version < 1:
        raise CorpusError(f"{path} has the older store format {header.version}. Run phonepipe prepare again.")
    try:
        index = _Index.model_validate_json((path / INDEX).read_bytes())
        config = FrontEndConfig.of_json(index.front_end | {"bands": index.bands})
        frame_count = sum(entry.frame_count for entry in index.utterances)
        phone_count = sum(entry.phone_count for entry in index.utterances)
        frames = np.asarray(np.memmap(path / _FRAMES, "<f4", "r")).reshape(frame_count, index.bands)
        states = np.asarray(np.memmap(path / _STATES, "<i2", "r")).reshape(frame_count)
        phones = np.fromfile(path / _PHONES, "<i4").reshape(phone_count, _PHONE_COLUMNS)
        utterances = list(_utterances(index, frames, states, phones))
        store = Store(path, index.digest, Inventory(index.phones), frames, utterances, index.corpus, config)
        if source := config.source:
            store = with_rows(store, source, np.asarray(np.memmap(path / FEATURES, source.dtype, "r")))
    except (KeyError, OSError, SettingError, TypeError, ValueError) as error:
        raise CorpusError(
            f"The store {path} is damaged: a file of it is missing or cut short. Run phonepipe prepare again."
        ) from error
    if not allow_stale and (change := next(changes(index.sources, index.guesses, index.search), None)):
        raise CorpusError(f"The store {path} is stale: {change}. Run phonepipe prepare again.")
    return store


def _utterances(index: _Index, frames: Floats, states: Ints, phones: Ints) -> Iterator[StoredUtterance]:
    first_frame = first_phone = 0
    paths = {fingerprint_of(source.sha256): source.path for source in index.sources}
    for entry in index.utterances:
        rows = slice(first_frame, first_frame + entry.frame_count)
        start, end, phone, closure_of = phones[first_phone : first_phone + entry.phone_count].T
        is_timed = entry.detail in ("states", "phones")
        yield StoredUtterance(
            name=entry.name,
            speaker=entry.speaker,
            split=entry.split,
            fingerprint=entry.fingerprint,
            file_fingerprint=entry.file_fingerprint,
            frames=frames[rows],
            detail=entry.detail,
            labels=FrameLabels(states[rows], PhoneSpans(start, end, phone)) if is_timed else None,
            closure_of=closure_of if (closure_of != IGNORED).any() else None,
            words=None if entry.words is None else tuple(index.vocabulary[word] for word in entry.words),
            first_frame=first_frame,
            model_labelled=entry.model_labelled,
            excerpt=Excerpt(paths.get(entry.file_fingerprint, ""), *entry.stretch),
            attributes=index.attributes.get(entry.name, {}),
        )
        first_frame += entry.frame_count
        first_phone += entry.phone_count


_DETAILS = {"states": "state times", "phones": "phone times", "none": "transcripts only", "untranscribed": "no text"}


def describe_store(store: Store) -> list[str]:
    """Return the lines that tell a user what a store holds."""
    speakers = counted(len(store.speakers), "speaker") if store.speakers else "speakers unknown"
    details = Counter(_DETAILS[utterance.detail] for utterance in store.utterances)
    phones = "the English set" if store.inventory == ENGLISH else some(store.inventory.phones, 100)
    return [
        f"{store.path}: {duration(store.hours)}, {counted(len(store.utterances), 'utterance')}, {speakers}.",
        f"Phones: {len(store.inventory.phones)} ({phones})." if store.transcribed().utterances else "Phones: none.",
        f"Utterances: {', '.join(f'{count:,} with {detail}' for detail, count in details.most_common())}.",
        *([f"Features: {store.config.source}."] if store.config.source else []),
    ]
