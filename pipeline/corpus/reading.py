"""From the path that a user names to a Corpus."""

from collections.abc import Sequence, Sized
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from pipeline.audio import channel_index
from pipeline.corpus.accounting import (
    NO_RECORDING,
    OUTRANKED,
    OWN_OUTPUT,
    account_for_files,
    manifests_among,
    note_encodings,
)
from pipeline.corpus.drafting import Drafter
from pipeline.corpus.drafts import Draft
from pipeline.corpus.encoding import choose_coding, encode
from pipeline.corpus.label_files import COLLECTIONS, kind_of
from pipeline.corpus.labels import Labels
from pipeline.corpus.layouts import list_corpus
from pipeline.corpus.layouts.listing import Listing, Place
from pipeline.corpus.lexicon import Lexicon
from pipeline.corpus.matching import Matcher
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.paths import absolute
from pipeline.corpus.recordings import open_recordings
from pipeline.corpus.records import Corpus, Findings, Inputs, Utterance
from pipeline.corpus.speakers import describe_speakers, describe_splits, find_speakers, one_spelling_each
from pipeline.corpus.store import read_header
from pipeline.corpus.summary import describe_items
from pipeline.corpus.symbols import Symbols, read_symbol_map
from pipeline.corpus.tiers import TierJudge
from pipeline.corpus.wording import counted, some
from pipeline.errors import CorpusError, SettingError
from pipeline.formats.text import files_read
from pipeline.phones import Inventory
from pipeline.progress import SILENT, Progress

_RECORDINGS_PREVIEWED = 20
_REASONS_SHOWN = 5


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
        coding = choose_coding(drafts, options, symbols, inventory, findings)
    if options.lexicon and coding.vocabulary and coding.vocabulary.words is not None:
        from_options |= Lexicon.load(options.lexicon).files
    utterances = encode(drafts, coding, findings)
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
    return Corpus(place.root, coding.phone_set.inventory, utterances, findings, inputs)


def _account(place: Place, listing: Listing, matcher: Matcher, utterances: list[Utterance], read: list[Path]) -> Inputs:
    """Record what became of each file. `read` are those in use that are neither audio nor label files."""
    audio = {utterance.recording.path for utterance in utterances}
    used = {*audio, *map(absolute, read), *(file for utterance in utterances for file in utterance.label_files)}
    label_files = dict.fromkeys([*matcher.given_files, *matcher.candidates])
    guesses = dict.fromkeys(file for file in label_files if file not in used and matcher.is_guess(file))
    reasons: dict[Path, str | None] = dict.fromkeys(matcher.given_files, NO_RECORDING)
    reasons |= {file: None if audio.isdisjoint(own) else OUTRANKED for file, own in matcher.recordings_of.items()}
    account_for_files(place, listing.entries, used, reasons | dict.fromkeys(guesses, OWN_OUTPUT))
    return Inputs([*read, *(file for file in label_files if file not in guesses)], list(guesses), matcher.search)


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
        Labels(recorded, matcher, judge, place.findings)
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
