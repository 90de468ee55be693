"""Reading label files for the utterances of a store: a system's output, and the exact times of the reference.

Both go through the readers that a corpus goes through, so they match files, choose tiers and read symbols alike.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline import audio
from pipeline.base.arrays import Floats
from pipeline.base.errors import AudioError, CorpusError, FormatError, PhonepipeError
from pipeline.base.files import files_under
from pipeline.base.messages import Findings, counted, some
from pipeline.base.phones import ENGLISH, IGNORED, SILENCE, Inventory, PhoneSpans
from pipeline.corpus.annotations.intervals import Track, centred_in
from pipeline.corpus.annotations.label_files import FileMatcher, kind_of
from pipeline.corpus.annotations.sources import RecordingLabels
from pipeline.corpus.annotations.tiers import TierClassifier
from pipeline.corpus.encoding import encode
from pipeline.corpus.layouts import list_manifests
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.paths import CorpusPath, absolute, name_within
from pipeline.corpus.records import Recording, Utterance
from pipeline.formats.tensors import MODEL_FILE
from pipeline.store import relabelling
from pipeline.store.building import on_frames
from pipeline.store.store import INDEX, Excerpt, Origin, Store
from pipeline.text.ipa import are_ipa, nearest
from pipeline.text.phone_sets import NOISE, TYPO_SHARE, Symbols, fits, read_symbol_map, to_ipa

_RECORDINGS_PREVIEWED = 20
_MOST_STRAY_SHARE = 0.2
"""A small reference with its own phones may lack some that a system rightly has."""
_LONGEST_TAIL_S = 0.5
"""Compressed audio may state a length that is this much too long."""
_ROUNDING_FRAMES = 0.501


class LabelTimes(NamedTuple):
    """The times in an utterance's label files, in seconds from its start: the sorted `edges_s` of phones, and words.

    They may reach a little outside the utterance, whose frames last `duration_s`.
    """

    edges_s: Floats
    duration_s: float
    words: Track | None = None

    def exact(self, spans: PhoneSpans, frames_per_second: float) -> Floats:
        """Return the start and end of each span in seconds, (spans, 2), as they were before rounding to frames."""
        rounded_s = np.column_stack(spans[:2]) / frames_per_second
        exact: Floats = np.where(*self._nearest(rounded_s, frames_per_second), rounded_s)
        return exact

    def explains(self, spans: PhoneSpans, frames_per_second: float) -> bool:
        """Whether each boundary between the spans is one of these times, rounded."""
        return bool(self._nearest(spans.start[1:] / frames_per_second, frames_per_second)[0].all())

    def _nearest(self, rounded_s: Floats, frames_per_second: float) -> tuple[np.ndarray, Floats]:
        """For each time, whether the nearest edge rounds to it, and that edge."""
        inside_s = np.append(self.edges_s.clip(0, self.duration_s), math.inf)
        rows = np.searchsorted((inside_s[:-1] + inside_s[1:]) / 2, rounded_s)
        rounds_to_it = np.abs(inside_s[rows] - rounded_s) * frames_per_second <= _ROUNDING_FRAMES
        return rounds_to_it, np.append(self.edges_s, math.inf)[rows]


NO_TIMES = LabelTimes(np.empty(0), 0)


@dataclass(frozen=True)
class SystemOutput:
    """What some system recognized or aligned in the speech of a store.

    Attributes:
        path: Its file or folder.
        inventory: That of the reference.
        strays: Its symbols that the inventory lacks, which are numbered after it.
        store: The utterances that it has, with its phones as their labels.
        times: Their exact times, by name.
        notes: What a reader must know about its symbols.
    """

    path: Path
    inventory: Inventory
    strays: tuple[str, ...]
    store: Store
    times: Mapping[str, LabelTimes]
    notes: list[str]

    @cached_property
    def _phones(self) -> dict[str, PhoneSpans]:
        return {each.name: each.labels.phones for each in self.store.utterances if each.labels}

    def phones(self, name: str) -> PhoneSpans:
        """The phones of an utterance; none if it is missing."""
        return self._phones.get(name, PhoneSpans(*np.empty((3, 0), int)))

    def with_closures_merged(self) -> SystemOutput:
        return replace(self, store=relabelling.with_closures_merged(self.store))

    def missing(self, scored: Store) -> list[str]:
        """Name the `scored` utterances that it lacks."""
        return [each.name for each in scored.utterances if each.name not in self.times]

    def caveats(self, scored: Store) -> list[str]:
        caveats = ["Output does not tell what its system was trained on, or whether it was given the text."]
        if missing := self.missing(scored):
            caveats.append(
                f"{self.path} lacks {len(missing):,} of {counted(len(scored.utterances), 'utterance')}, "
                f"whose phones count as deleted: {some(missing)}."
            )
        return caveats + self.notes


def is_output(path: Path) -> bool:
    """Tell whether a path names label files, and not a model or a run."""
    if not path.is_dir():
        return _has_times(path)
    is_run = (path / MODEL_FILE).exists() or (path / "run.json").exists()
    return not is_run and any(map(_has_times, files_under(path)))


def read_output(
    path: Path, store: Store, whole: Store, *, symbol_map: Path | None = None, phone_tier: str | None = None
) -> SystemOutput:
    """Read a system's output for the utterances of a store.

    Args:
        path: A CTM, an MLF, another label file or a folder of them.
        store: The utterances to score.
        whole: The store that they are a part of, whose other recordings may have the same stems.
        symbol_map: A file with a label of the output and its replacement on each line.
        phone_tier: The name or number of the output's tier of phones.

    Raises:
        CorpusError: It has nothing for these utterances, cannot be read, or is in other phones than the reference.
    """
    if not path.exists():
        raise CorpusError(f"{path}: no such file or folder")
    place, symbols = CorpusPath(absolute(path)), Symbols(read_symbol_map(symbol_map) if symbol_map else None)
    found, times = [], {}
    to_end = {each.name for each in store.utterances if each.excerpt and each.excerpt.end_s is None}
    for entry, labels in _labels_of(store, whole, place.root, place.files, TierClassifier(symbols, phone_tier)):
        try:
            phones, exact = _read(entry, labels, entry.name in to_end)
        except CorpusError as error:
            raise CorpusError(f"{path} cannot be scored for {entry.name}: {error}") from None
        if phones:
            found.append(replace(entry, labels=phones))
            times[entry.name] = exact
    if not found:
        raise CorpusError(
            f"{path} has no timed phones for any scored utterance of {store.path}, such as "
            f"{some((each.name for each in store.utterances), 2)}. Its files or entries must have the names of the "
            "recordings or utterances, and --phone-tier names a tier of phones that is not taken for one."
        )

    encoded, own, _ = encode(found, CorpusOptions(phones="own"), symbols, None, Findings(), for_alignment=False)
    timed = {entry.name: each.times for entry, each in zip(found, encoded, strict=True) if each.times}
    counts = np.bincount(np.concatenate([each.phone[each.phone != IGNORED] for each in timed.values()]))
    spoken = Counter({name: int(n) for name, n in zip(own.phones, counts, strict=False) if name != SILENCE})
    numbers, strays, notes = _translation(spoken, store.inventory, path)
    # The last entries take IGNORED to itself.
    phone_of = np.array([*(numbers[name] for name in own.phones), IGNORED])
    closure_of = np.array([*(Symbols().stop_of_closure(name, store.inventory) for name in own.phones), IGNORED])
    utterances = []
    for utterance in (each for each in store.utterances if each.name in timed):
        frames, _ = on_frames(timed[utterance.name], len(utterance.frames), store.config.frames_per_second)
        spans = frames.phones
        translated = frames._replace(phones=spans._replace(phone=phone_of[spans.phone]))
        utterances.append(replace(utterance, labels=translated, closure_of=closure_of[spans.phone]))
    return SystemOutput(path, store.inventory, strays, store.only(utterances), times, notes)


def reference_times(store: Store, whole: Store) -> dict[str, LabelTimes]:
    """Read again, by utterance name, the times that the store has rounded to frames, and those of the words.

    An utterance is left out unless the files that `whole` was made from give the boundaries that it has.
    """
    labelled = {each.name: each.labels.phones for each in store.utterances if each.labels}
    times = {}
    with suppress(OSError, PhonepipeError):
        sources = Origin.model_validate_json((whole.path / INDEX).read_bytes()).sources if labelled else []
        files = [path for source in sources if _has_times(path := Path(source.path)) and path.is_file()]
        classifier = TierClassifier(Symbols(), None)
        for entry, labels in (
            _labels_of(store.labelled(), whole, Path(whole.corpus), files, classifier) if files else ()
        ):
            with suppress(CorpusError, FormatError):
                phones, exact = _read(entry, labels)
                if phones and exact.explains(labelled[entry.name], store.config.frames_per_second):
                    times[entry.name] = exact
    return times


def _has_times(file: Path) -> bool:
    return kind_of(file) not in (None, ".txt")


def _labels_of(
    store: Store, whole: Store, root: Path, files: Iterable[Path], classifier: TierClassifier
) -> Iterator[tuple[Utterance, RecordingLabels]]:
    """Yield each utterance of `store` as a corpus would list it, with the labels of its recording among `files`."""
    entries = _as_listed(whole)
    matcher, wanted = FileMatcher(root, filter(_has_times, files), entries), {each.name for each in store.utterances}
    grouped = defaultdict(list)
    for entry in entries:
        if entry.name in wanted:
            grouped[entry.recording].append(entry)
    recordings = (RecordingLabels(_opened(key), own, matcher, classifier, Findings()) for key, own in grouped.items())
    previewed = list(islice(recordings, _RECORDINGS_PREVIEWED))
    for labels in previewed:
        labels.preview()
    for labels in chain(previewed, recordings):
        yield from ((entry, labels) for entry in labels.entries)


def _as_listed(store: Store) -> list[Utterance]:
    """List a store's utterances. The ids that a manifest gives them are not stored, so it is read again."""
    root, listing = Path(store.corpus), None
    with suppress(OSError, PhonepipeError):
        listing = list_manifests(CorpusPath(root)) if store.corpus else None
    listed = listing.utterances if listing else []
    ids = {each.name: each.id for each in listed}
    recordings = {(each.audio.resolve(), each.recording.channel): each.recording for each in listed}
    entries = []
    for each in store.utterances:
        file, channel, start_s, _ = each.excerpt or Excerpt("")
        path = Path(file or f"{each.name}.wav")
        name = name_within(root, path) if path.is_relative_to(root) else path.with_suffix("").as_posix()
        recording = recordings.get((path.resolve(), channel), Recording(name, path, channel=channel))
        own_id = ids.get(each.name, None if each.name.rpartition("/")[2] == path.stem else each.name)
        end_s = start_s + len(each.frames) / store.config.frames_per_second
        entries.append(Utterance(each.name, recording, start_s, end_s, each.speaker, id=own_id, origin=each.name))
    return entries


def _opened(recording: Recording) -> Recording:
    """Give a recording its length and rate, if its audio is still there."""
    try:
        info = audio.inspect(recording.path)
    except AudioError, OSError:
        return replace(recording, sample_rate=audio.SAMPLE_RATE)
    return replace(recording, duration_s=info.duration_s, sample_rate=info.sample_rate)


def _read(entry: Utterance, labels: RecordingLabels, runs_to_end: bool = False) -> tuple[Track | None, LabelTimes]:
    """The phones whose middles lie in an utterance, timed from the recording's start, and its exact times."""
    span = entry.start_s, entry.end_s
    source = labels.phones(entry, *span)
    if not source:
        return None, NO_TIMES
    # A store of format version 1 has every utterance begin with its recording and run to the end of it.
    tail_s = labels.recording.duration_s - entry.end_s
    if runs_to_end and _LONGEST_TAIL_S < tail_s < math.inf and not source.file.is_of_utterance(entry):
        raise CorpusError("the store does not say which part of its recording it is; prepare it with --overwrite")
    phones, words = (_own_tier(entry, tiers) for tiers in (source.tracks, labels.word_tiers(entry)))
    if not phones or (source.file.kind == "CTM" and not any(phones.labels)):
        return None, NO_TIMES
    edges_s = np.union1d(phones.start_s, phones.end_s) - entry.start_s
    return phones, LabelTimes(edges_s, entry.end_s - entry.start_s, words.shifted(-entry.start_s) if words else None)


def _own_tier(entry: Utterance, tiers: Mapping[str, Track]) -> Track | None:
    """The labels within an utterance, of its speaker's tier or else of the one that has the most there."""
    tracks = [tiers[entry.speaker]] if entry.speaker and entry.speaker in tiers else tiers.values()
    within = (centred_in(track, entry.start_s, entry.end_s) for track in tracks)
    return max(within, key=len, default=None)


def _translation(
    spoken: Counter[str], inventory: Inventory, path: Path
) -> tuple[dict[str, int], tuple[str, ...], list[str]]:
    """Number the symbols of an output by the reference's `inventory`; also return the strays, and notes on both."""
    symbols, notes = Symbols(), []
    numbers = {name: symbols.index(name, inventory) for name in (*spoken, SILENCE, NOISE)}
    own = Counter(name for name in inventory.phones if name != SILENCE)
    is_arpabet, wants_arpabet = fits(spoken, ENGLISH), fits(own, ENGLISH)
    if inventory == ENGLISH and not is_arpabet and are_ipa(spoken) and not all(map(str.isascii, spoken)):
        exact = {to_ipa(name): number for name, number in inventory.index.items()}
        numbers |= {name: exact.get(name, nearest(name, inventory)) for name in spoken}
        notes.append("The output is in IPA, and each of its symbols counts as the nearest English phone.")
    elif inventory == ENGLISH and not is_arpabet:  # SAMPA's `S` must not pass for `s`.
        cases = Counter(name.isupper() for name in spoken.elements())
        numbers |= {name: None for name in spoken if name.isupper() != cases.most_common(1)[0][0]}
    elif is_arpabet and not wants_arpabet and are_ipa(own) and not all(map(str.isascii, own)):
        numbers |= {name: nearest(to_ipa(name), inventory) for name in spoken}
        notes.append("The output is in ARPAbet, and each of its symbols counts as the nearest phone of the reference.")
    strays = Counter({name: count for name, count in spoken.items() if numbers[name] is None})
    share = strays.total() / spoken.total()
    described = f"{some(name for name, _ in strays.most_common())} ({share:.1%} of its phones)"
    if share > (TYPO_SHARE if inventory == ENGLISH else _MOST_STRAY_SHARE):
        raise CorpusError(
            f"The phones of {path} are not the reference's: {described}. Translate them with --symbol-map."
        )
    if strays:
        notes.append(f"Symbols that the reference does not have count as errors: {described}. See --symbol-map.")
    after = {name: number for number, name in enumerate(strays, len(inventory.phones))}
    return {name: after[name] if number is None else number for name, number in numbers.items()}, tuple(strays), notes
