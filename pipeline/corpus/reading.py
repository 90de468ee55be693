"""From the path that a user names to a Corpus."""

import math
from collections import Counter
from collections.abc import Sequence, Sized
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from pipeline.audio import channel_index, inspect
from pipeline.base.errors import AudioError, CorpusError, SettingError
from pipeline.base.files import Names
from pipeline.base.messages import SILENT, Findings, LeftOut, Progress, counted, some
from pipeline.base.phones import Inventory
from pipeline.base.text_files import files_read
from pipeline.corpus.accounting import (
    NO_RECORDING,
    OUTRANKED,
    OWN_OUTPUT,
    account_for_files,
    manifests_among,
    note_encodings,
)
from pipeline.corpus.annotations.label_files import COLLECTIONS, Matcher, kind_of
from pipeline.corpus.annotations.phone_times import TimesEncoder
from pipeline.corpus.annotations.ranking import RecordingLabels
from pipeline.corpus.annotations.tiers import TierJudge
from pipeline.corpus.annotations.utterances import Drafter
from pipeline.corpus.layouts import kaldi, lhotse, list_corpus, manifest
from pipeline.corpus.layouts.listing import Entry, Listing, Place
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.paths import absolute
from pipeline.corpus.recordings import fit_span, open_recordings
from pipeline.corpus.records import Corpus, Draft, InputFiles, Recording, Transcript, Utterance
from pipeline.corpus.speakers import describe_speakers, describe_splits, find_speakers, one_spelling_each
from pipeline.corpus.summary import describe_items
from pipeline.store.store import read_header
from pipeline.text.lexicon import Lexicon
from pipeline.text.phone_sets import Symbols, choose_inventory, read_symbol_map
from pipeline.text.transcripts import Transcripts, Word

_RECORDINGS_PREVIEWED = 20
_REASONS_SHOWN = 5
_Words = dict[Transcript, tuple[Word, ...]]
_Pronounced = tuple[Inventory, _Words, Lexicon | None]


def read_corpus(
    path: Path,
    options: CorpusOptions = CorpusOptions(),  # noqa: B008
    *,
    inventory: Inventory | None = None,
    for_alignment: bool = False,
    sharing_labels: Sequence[Path] = (),
    progress: Progress = SILENT,
) -> Corpus:
    """Read a folder, manifest or recording, in whichever layout it has.

    Args:
        inventory: The phones, where a model or another corpus has fixed them.
        for_alignment: Give every utterance words and no times, and keep overlapping speech.
        sharing_labels: Other corpora that `options.labels` are for.

    Raises:
        CorpusError: Nothing usable is left. Lesser faults are in the result's `findings`.
    """
    if options.channel is not None and options.channel < 1:
        raise SettingError(f"--channel {options.channel}: channels are counted from 1")
    if read_header(path):
        raise CorpusError(f"{path} is a store, not a corpus. A store goes to train, score or compare.")
    place = Place(absolute(path))
    findings = place.findings
    with files_read() as from_layout:
        listing = list_corpus(place)
    findings.notes.append(f"Layout: {listing.layout}.")
    _require_some(listing.entries, place, options)
    rivals = [
        entry for other in sharing_labels if options.labels for entry in list_corpus(Place(absolute(other))).entries
    ]

    with files_read() as from_options:
        symbols = Symbols(read_symbol_map(options.symbol_map) if options.symbol_map else None)
        with files_read() as from_labels:
            matcher = Matcher(place, options.labels, listing.entries, rivals)
            drafts = _draft(place, listing, matcher, options, symbols, for_alignment, progress)
        _require_some(drafts, place, options)
        speakers_from = _speaker_source(drafts, listing, options)
        drafts = _with_speakers(drafts, options.speakers, findings)
        inventory, words, lexicon = _pronounce(drafts, options, symbols, inventory, findings)
    if options.lexicon and lexicon:
        from_options |= lexicon.files
    utterances = encode(drafts, TimesEncoder(symbols, inventory, findings), words, findings)
    _require_some(utterances, place, options)
    if len({entry.split for entry in listing.entries}) == 1:  # One part alone is no split.
        utterances = [replace(utterance, split=None) for utterance in utterances]

    findings.notes += describe_splits(utterances) + describe_speakers(utterances, speakers_from)
    findings.notes += _unused_label_files(place, options)
    if guessed := sum(utterance.model_labelled for utterance in utterances):
        findings.notes.append(
            f"Model-labelled: {counted(guessed, 'utterance')}, whose only labels are {OWN_OUTPUT}. "
            "Such labels can be trained on, but are no reference for a score until they are corrected."
        )
    note_encodings(from_layout | from_labels | from_options, findings)
    read = [*manifests_among(from_layout, listing.entries), *from_options]
    inputs = _account(place, listing, matcher, utterances, read)
    return Corpus(place.root, inventory, utterances, findings, inputs)


def _account(
    place: Place, listing: Listing, matcher: Matcher, utterances: list[Utterance], read: list[Path]
) -> InputFiles:
    """Record what became of each file. `read` are those in use that are neither audio nor label files."""
    audio = {utterance.recording.path for utterance in utterances}
    used = {*audio, *map(absolute, read), *(file for utterance in utterances for file in utterance.label_files)}
    label_files = dict.fromkeys([*matcher.given_files, *matcher.candidates])
    guesses = dict.fromkeys(file for file in label_files if file not in used and matcher.is_guess(file))
    reasons: dict[Path, str | None] = dict.fromkeys(matcher.given_files, NO_RECORDING)
    reasons |= {file: None if audio.isdisjoint(own) else OUTRANKED for file, own in matcher.recordings_of.items()}
    account_for_files(place, listing.entries, used, reasons | dict.fromkeys(guesses, OWN_OUTPUT))
    return InputFiles([*read, *(file for file in label_files if file not in guesses)], list(guesses), matcher.search)


def _draft(
    place: Place,
    listing: Listing,
    matcher: Matcher,
    options: CorpusOptions,
    symbols: Symbols,
    for_alignment: bool,
    progress: Progress,
) -> list[Draft]:
    judge = TierJudge(symbols, options.phone_tier)
    channel = channel_index(options.channel)
    all_labels = (
        RecordingLabels(recorded, matcher, judge, place.findings)
        for recorded in open_recordings(listing.entries, channel, place.findings, progress)
    )
    previewed = list(islice(all_labels, _RECORDINGS_PREVIEWED))
    for labels in previewed:
        labels.show_to_judge()
    drafter = Drafter(options, symbols, place.findings, for_alignment)
    drafts = [draft for labels in chain(previewed, all_labels) for draft in drafter.draft(labels)]
    place.findings.notes += drafter.describe_sources()
    return drafts


def _with_speakers(drafts: list[Draft], rule: str | None, findings: Findings) -> list[Draft]:
    found = [draft.speaker for draft in drafts] if rule is None else find_speakers(drafts, rule, findings)
    named = zip(drafts, one_spelling_each(found, findings), strict=True)
    return [draft if speaker == draft.speaker else replace(draft, speaker=speaker) for draft, speaker in named]


def _speaker_source(drafts: list[Draft], listing: Listing, options: CorpusOptions) -> str:
    if options.speakers is not None:
        return f"--speakers {options.speakers}"
    listed = {None, *(entry.speaker for entry in listing.entries)}
    sources = (listing.speakers_from if d.speaker in listed and not d.tier else "tier names" for d in drafts)
    return " and ".join(dict.fromkeys(sources))


def _unused_label_files(place: Place, options: CorpusOptions) -> list[str]:
    unused = [str(path.relative_to(place.root)) for path in place.files if kind_of(path) in COLLECTIONS]
    if options.labels or not unused:
        return []
    return [f"CTM and MLF files are only read when --labels names them: {some(unused, 3)}."]


def _require_some(usable: Sized, place: Place, options: CorpusOptions) -> None:
    if len(usable):
        return
    left_out = place.findings.left_out
    lines = [f"{place.path}: nothing usable is left; {counted(len(left_out), 'item')} left out."]
    lines += describe_items(left_out[:_REASONS_SHOWN])
    raise CorpusError("\n".join(lines + _unused_label_files(place, options)))


def _pronounce(
    drafts: Sequence[Draft],
    options: CorpusOptions,
    symbols: Symbols,
    fixed: Inventory | None,
    findings: Findings,
) -> _Pronounced:
    labels: Counter[str] = Counter()
    for draft in drafts:
        if draft.phones is not None:
            labels.update(draft.phones.labels.tolist())
    timed = {"the labels": symbols.count_phones(labels)} if labels else {}
    texts = [draft.transcript for draft in drafts if draft.transcript is not None]

    def with_transcripts(sources: dict[str, Counter[str]], known: Inventory | None) -> _Pronounced:
        transcripts = Transcripts(texts, symbols, known, lexicon=options.lexicon, kind=options.transcripts)
        inventory = choose_inventory(sources | transcripts.count_phones(), options.phones, known, findings)
        words = transcripts.pronounce(inventory, findings, surely_english=options.phones == "english")
        return inventory, dict(zip(texts, words, strict=True)), transcripts.lexicon

    if texts and (not timed or options.lexicon is not None):
        return with_transcripts(timed, fixed)
    inventory = choose_inventory(timed, options.phones, fixed, findings)
    if texts:
        try:
            return with_transcripts({}, inventory)
        except CorpusError:
            findings.notes.append(
                "Only the phone times are used: the transcripts need a --lexicon in the phones of the labels."
            )
    return inventory, {}, None


def encode(drafts: Sequence[Draft], encoder: TimesEncoder, words_of: _Words, findings: Findings) -> list[Utterance]:
    names = Names("~")  # These names are part of the digests by which runs know their stores.
    utterances = []
    for draft in drafts:
        name = names.claim(draft.name)
        times = None if draft.phones is None else encoder.encode(draft.phones, draft.start_s)
        words = words_of.get(draft.transcript) if draft.transcript else None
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
    place = Place(absolute(path), findings)
    listings = (find(place) for find in (kaldi.find, lhotse.find, manifest.find))
    if (listing := next(filter(None, listings), None) if manifests_only else list_corpus(place)) is None:
        return None
    grouped: dict[Recording, list[Entry]] = {}
    for entry in listing.entries:
        recording = Recording(
            entry.recording, entry.audio, math.inf, channel if entry.channel is None else entry.channel
        )
        grouped.setdefault(recording, []).append(entry)
    listed = {}
    for recording, entries in grouped.items():
        utterances, opened = [], recording
        for entry in sorted(entries, key=lambda entry: entry.start_s):
            try:
                span = 0.0, math.inf
                if entry.start_s or entry.end_s is not None:
                    if opened is recording:
                        opened = replace(recording, duration_s=inspect(entry.audio).duration_s)
                    span = fit_span(entry.start_s, entry.end_s, opened, findings)
                utterances.append(Utterance(entry.name, opened, *span, entry.speaker, entry.split))
            except (AudioError, CorpusError) as error:
                place.leave_out(entry.item, error)
        if utterances:
            listed[opened] = utterances
    return listed
