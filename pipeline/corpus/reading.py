"""Reading a corpus: from the path that a user names to its utterances."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain, islice
from pathlib import Path

from pipeline.audio import channel_index, inspect
from pipeline.base.errors import AudioError, CorpusError, SettingError
from pipeline.base.files import Names
from pipeline.base.messages import SILENT, Findings, LeftOut, Progress, counted, some
from pipeline.base.parallel import parallel_map
from pipeline.base.phones import Inventory
from pipeline.base.text_files import files_read
from pipeline.corpus.annotations.label_files import COLLECTIONS, LabelMatcher, kind_of
from pipeline.corpus.annotations.sources import RecordingLabels
from pipeline.corpus.annotations.tiers import TierClassifier
from pipeline.corpus.annotations.utterances import Annotator
from pipeline.corpus.encoding import encode
from pipeline.corpus.layouts import list_corpus, list_manifests
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.paths import CorpusPath, absolute
from pipeline.corpus.records import (
    Corpus,
    InputFiles,
    Listing,
    Recording,
    Utterance,
)
from pipeline.corpus.speakers import describe_speakers, name_speakers, without_lone_split
from pipeline.corpus.summary import (
    NO_RECORDING,
    OUTRANKED,
    OWN_OUTPUT,
    STORE_FRAMES,
    STORE_INDEX,
    account_for_files,
    manifests_among,
    note_encodings,
    require_usable,
)
from pipeline.text.phone_sets import Symbols, read_symbol_map

_RECORDINGS_PREVIEWED = 20
_RECORDINGS_PER_TASK = 16


def read_corpus(
    path: Path,
    options: CorpusOptions = CorpusOptions(),  # noqa: B008
    *,
    inventory: Inventory | None = None,
    for_alignment: bool = False,
    sharing_labels: Sequence[Path] = (),
    progress: Progress = SILENT,
) -> Corpus:
    """Read and check a corpus, in whichever layout it has.

    Args:
        path: A folder, a manifest or one recording.
        options: What the files do not settle.
        inventory: The phones, where a model or another corpus has fixed them.
        for_alignment: Give every utterance words and no times, and keep overlapping speech.
        sharing_labels: Other corpora that `options.labels` are for.
        progress: Is told how many recordings have been read.

    Raises:
        CorpusError: Nothing usable is left. Lesser faults are in the result's `findings`.

    >>> corpus = read_corpus(Path("recordings"), CorpusOptions(speakers="{speaker}_*"))
    >>> [(utterance.name, utterance.speaker) for utterance in corpus.utterances]
    [('anna_1', 'anna'), ('ben_1', 'ben')]
    >>> first = corpus.utterances[0]
    >>> first.recording.path.name, first.times, len(first.words) == len(first.text.split())
    ('anna_1.wav', None, True)
    >>> corpus.findings.left_out
    []
    """
    if options.channel is not None and options.channel < 1:
        raise SettingError(f"--channel {options.channel}: channels are counted from 1")
    if (path / STORE_INDEX).is_file() and (path / STORE_FRAMES).is_file():
        raise CorpusError(f"{path} is a store, not a corpus. A store goes to train, score or compare.")
    corpus = CorpusPath(absolute(path))
    findings = corpus.findings

    def require_some(utterances: Sequence[Utterance]) -> None:
        if not utterances:
            require_usable(corpus.path, 0, findings, _unused_label_files(corpus, options))

    with files_read() as from_layout:
        listing = list_corpus(corpus)
    findings.notes.append(f"Layout: {listing.layout}.")
    require_some(listing.utterances)
    others = [CorpusPath(absolute(other)) for other in sharing_labels if options.labels]
    rivals = [entry for other in others for entry in list_corpus(other).utterances]

    with files_read() as from_options:
        symbols = Symbols(read_symbol_map(options.symbol_map) if options.symbol_map else None)
        with files_read() as from_labels:
            matcher = LabelMatcher(corpus, options.labels, listing.utterances, rivals)
            recordings = open_recordings(listing.utterances, channel_index(options.channel), findings, progress)
            utterances = _annotate(recordings, matcher, options, symbols, findings, for_alignment)
        require_some(utterances)
        speakers_from = _speaker_source(utterances, listing, options)
        utterances = name_speakers(utterances, options.speakers, findings)
        utterances, inventory, lexicon = encode(utterances, options, symbols, inventory, findings, for_alignment)
    if options.lexicon and lexicon:  # It may have been read for an earlier corpus, and not now.
        from_options |= lexicon.files
    require_some(utterances)
    utterances = without_lone_split(utterances, listing.utterances)

    findings.notes += describe_speakers(utterances, speakers_from) + _unused_label_files(corpus, options)
    if guessed := sum(utterance.model_labelled for utterance in utterances):
        findings.notes.append(
            f"Model-labelled: {counted(guessed, 'utterance')}, whose only labels are {OWN_OUTPUT}. "
            "Such labels can be trained on, but are no reference for a score until they are corrected."
        )
    note_encodings(from_layout | from_labels | from_options, findings)
    read = [*manifests_among(from_layout, listing.utterances), *from_options]
    inputs = _account(corpus, listing, matcher, utterances, read)
    return Corpus(corpus.root, inventory, utterances, findings, inputs)


def list_utterances(
    path: Path, channel: int | None, findings: Findings, *, manifests_only: bool = False
) -> dict[Recording, list[Utterance]] | None:
    """List the utterances of each recording of a corpus in time order, without labels or transcripts.

    A recording that is only listed whole is not opened, so its duration and the end of its utterance are infinite.

    Args:
        path: A folder or a manifest.
        channel: The channel, counted from 0, of the recordings for which the layout names none.
        findings: Gets the items that are left out.
        manifests_only: Return None unless `path` holds a Kaldi directory, Lhotse manifests or a CSV or TSV manifest.
    """
    corpus = CorpusPath(absolute(path), findings)
    if (listing := list_manifests(corpus) if manifests_only else list_corpus(corpus)) is None:
        return None
    grouped: dict[Recording, list[Utterance]] = {}
    for entry in listing.utterances:
        grouped.setdefault(_with_channel(entry.recording, channel), []).append(entry)
    listed = {}
    for recording, entries in grouped.items():
        utterances, opened = [], recording
        for entry in sorted(entries, key=lambda entry: entry.start_s):
            try:
                if not entry.start_s and entry.end_s == math.inf:
                    utterances.append(replace(entry, recording=recording))
                else:
                    opened = _opened(recording) if opened is recording else opened
                    utterances.append(entry.on(opened, findings))
            except (AudioError, CorpusError) as error:
                corpus.leave_out(entry.item, error)
        if utterances:
            listed[opened] = utterances
    return listed


def open_recordings(
    entries: Sequence[Utterance], channel: int | None, findings: Findings, progress: Progress
) -> Iterator[tuple[Recording, list[Utterance]]]:
    """Open the recordings of listed utterances, and yield each readable one, uniquely named, with its utterances.

    `channel`, counted from 0, holds where the layout names none.
    """
    grouped: dict[tuple[Path, int | None], list[Utterance]] = {}
    for entry in entries:
        grouped.setdefault((entry.audio, _with_channel(entry.recording, channel).channel), []).append(entry)
    names = Names()
    listed = [
        Recording(names.claim(first.recording.name), path, channel=picked, id=first.recording.id)
        for (path, picked), (first, *_) in grouped.items()
    ]
    opened = chain.from_iterable(parallel_map(_opened_each, batched(listed, _RECORDINGS_PER_TASK, strict=False)))
    for done, (recording, ((path, _), group)) in enumerate(zip(opened, grouped.items(), strict=True), 1):
        if isinstance(recording, AudioError):
            findings.left_out.append(LeftOut(str(path), str(recording).removeprefix(f"{path}: ")))
        else:
            yield recording, _without_repeats(group, findings)
        progress.advance("Reading the corpus", done, len(grouped))


def _opened_each(recordings: Iterable[Recording]) -> list[Recording | AudioError]:
    opened: list[Recording | AudioError] = []
    for recording in recordings:
        try:
            opened.append(_opened(recording, checked=True))
        except AudioError as error:
            opened.append(error)
    return opened


def _with_channel(recording: Recording, channel: int | None) -> Recording:
    return replace(recording, channel=channel) if recording.channel is None and channel is not None else recording


def _opened(recording: Recording, *, checked: bool = False) -> Recording:
    """Read a recording's length and rate from its header. If it is `checked`, it must have its channel."""
    info = inspect(recording.path)
    if checked and recording.channel is not None and recording.channel >= info.channels:
        raise AudioError(f"has no channel {recording.channel + 1} (counting from 1); it has {info.channels}")
    return replace(recording, duration_s=info.duration_s, sample_rate=info.sample_rate, channels=info.channels)


def _without_repeats(entries: Sequence[Utterance], findings: Findings) -> list[Utterance]:
    """Drop empty stretches, and those that are listed twice and so could end up on both sides of a split."""
    first_of: dict[tuple[float, float], Utterance] = {}
    for entry in entries:
        first = first_of.setdefault((entry.start_s, entry.end_s), entry)
        if entry.end_s == entry.start_s:
            findings.mended["zero-length segments dropped"] += 1
        elif first is not entry:
            findings.left_out.append(LeftOut(entry.item, f"the same audio as {first.item}"))
    return [entry for entry in first_of.values() if entry.end_s != entry.start_s]


def _annotate(
    recordings: Iterable[tuple[Recording, list[Utterance]]],
    matcher: LabelMatcher,
    options: CorpusOptions,
    symbols: Symbols,
    findings: Findings,
    for_alignment: bool,
) -> list[Utterance]:
    """Fill in the text and labels of each recording's utterances, after a first look at the tiers of some."""
    classifier = TierClassifier(symbols, options.phone_tier, options.tiers)
    all_labels = (RecordingLabels(*recording, matcher, classifier, findings) for recording in recordings)
    previewed = list(islice(all_labels, _RECORDINGS_PREVIEWED))
    for labels in previewed:
        labels.preview()
    annotator = Annotator(options, symbols, findings, for_alignment)
    utterances = [utterance for labels in chain(previewed, all_labels) for utterance in annotator.annotate(labels)]
    findings.notes += annotator.describe_sources() + classifier.describe_tiers()
    if utterances:
        classifier.require_picked_found()
    return utterances


def _account(
    corpus: CorpusPath, listing: Listing, matcher: LabelMatcher, utterances: list[Utterance], read: list[Path]
) -> InputFiles:
    """Record what became of each file. `read` are those in use that are neither audio nor label files."""
    audio = {utterance.recording.path for utterance in utterances}
    used = {*audio, *map(absolute, read), *(file for utterance in utterances for file in utterance.label_files)}
    label_files = dict.fromkeys([*matcher.given_files, *matcher.candidates])
    guesses = dict.fromkeys(file for file in label_files if file not in used and matcher.is_guess(file))
    reasons: dict[Path, str | None] = dict.fromkeys(matcher.given_files, NO_RECORDING)
    reasons |= dict.fromkeys(matcher.with_guessed_entries, OWN_OUTPUT)
    reasons |= {file: None if audio.isdisjoint(own) else OUTRANKED for file, own in matcher.recordings_of.items()}
    account_for_files(corpus, listing.utterances, used, reasons | dict.fromkeys(guesses, OWN_OUTPUT))
    return InputFiles([*read, *(file for file in label_files if file not in guesses)], list(guesses), matcher.search)


def _speaker_source(utterances: list[Utterance], listing: Listing, options: CorpusOptions) -> str:
    """Say where the speakers' names come from."""
    if options.speakers is not None:
        return f"--speakers {options.speakers}"
    listed = {None, *(entry.speaker for entry in listing.utterances)}
    sources = (listing.speakers_from if u.speaker in listed and not u.tier else "tier names" for u in utterances)
    return " and ".join(dict.fromkeys(sources))


def _unused_label_files(corpus: CorpusPath, options: CorpusOptions) -> list[str]:
    unused = [str(path.relative_to(corpus.root)) for path in corpus.files if kind_of(path) in COLLECTIONS]
    if options.labels or not unused:
        return []
    return [f"CTM and MLF files are only read when --labels names them: {some(unused, 3)}."]
