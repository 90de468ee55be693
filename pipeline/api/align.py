"""The command that finds word and phone times from transcripts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Unpack

from pipeline.api import options
from pipeline.api.options import Option
from pipeline.base.errors import AudioError, CorpusError, SettingError
from pipeline.base.messages import SILENT, Findings, LeftOut, Progress, counted

if TYPE_CHECKING:
    from pipeline.api.output_folder import OutputFolder
    from pipeline.corpus.records import Utterance
    from pipeline.decode.boundaries import AlignedText, PhoneSymbols
    from pipeline.formats.outputs import PhoneRow
    from pipeline.model.model import Model
    from pipeline.report.alignment import AlignmentReport

_MISFITS_SHOWN = 5
_UNSPOKEN_FILE = "unspoken.csv"


class UnspokenWord(NamedTuple):
    """A word that was not said: its utterance, its number there from 1, its spelling and where it would have been."""

    item: str
    number: int
    word: str
    time_s: float


class AlignmentSummary(NamedTuple):
    """What `align` did.

    Attributes:
        folder: Where the files are.
        recordings: How many recordings have a file.
        misfits: The utterances whose text seems not to be what was said.
        findings: What was left out or mended, and the words that the lexicon lacks.
        kept: The files that the user has edited, and that were not replaced.
        caveats: What to know before trusting the times.
        remarks: Sentences on files that were done already or kept.
        unspoken: The words of the transcripts that were not said, and have no times.
    """

    folder: Path
    recordings: int
    misfits: list[LeftOut]
    findings: Findings
    kept: list[Path]
    caveats: list[str]
    remarks: list[str]
    unspoken: list[UnspokenWord]

    def summary(self) -> list[str]:
        """Return the lines that the command prints.

        >>> pipeline.align("recordings", "summed-up").summary()[0]
        'summed-up: aligned 2 recordings.'
        """
        from pipeline.corpus import summary

        lines = [f"{self.folder}: aligned {counted(self.recordings, 'recording')}.", *self.remarks, *self.caveats]
        lines += summary.describe_findings(self.findings, self.folder)
        if self.unspoken:
            lines.append(f"Not spoken: {counted(len(self.unspoken), 'word')}, listed in {self.folder / _UNSPOKEN_FILE}")
        if self.misfits:
            lines.append(
                f"To check: {counted(len(self.misfits), 'utterance')}, listed in {self.folder / summary.MISFITS_FILE}"
            )
            lines += summary.describe_items(self.misfits[:_MISFITS_SHOWN])
        return lines


def align(
    corpus: options.CorpusArgument,
    output: options.Output,
    *,
    model: options.ModelChoice = None,
    format: Annotated[str, Option("textgrid, ctm, json, csv, mlf, or table for a row per phone.")] = "textgrid",
    symbols: Annotated[
        Literal["model", "lexicon", "ipa"] | None,
        Option("How to spell phones. [default: model, but mapped IPA stays as you wrote it]"),
    ] = None,
    report: Annotated[options.AnyPath | None, Option("Also write an HTML page of the doubtful stretches.")] = None,
    strict: Annotated[bool, Option("Fail if anything has to be left out, or if words were not spoken.")] = False,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
    **keywords: Unpack[options.CorpusKeywords],
) -> AlignmentSummary:
    """Find word and phone times from transcripts.

    Args:
        corpus: A recording, a folder of recordings, a Kaldi data directory or a manifest, with transcripts.
        output: The folder for one file per recording, and for lists of what needs a look.
        model: A model or its path; by default the bundled English one.
        format: `textgrid`, `ctm`, `json`, `csv`, `mlf` or `table`.
        symbols: Spell the phones as the `model` does, as the `lexicon` does, or in `ipa`.
        report: Where to write an HTML page of the doubtful stretches, with their audio.
        strict: Fail if anything has to be left out, or if words were not spoken.
        device: Where the network runs.
        scheduler: The address of a Dask cluster to work on.
        overwrite: Replace earlier results that nobody has edited.
        progress: Receives progress and remarks.
        keywords: The corpus options, such as `lexicon`.

    Returns:
        The `misfits`, `unspoken` words, `findings`, `kept` files and `caveats`, and a `summary()`.

    >>> pipeline.align("recordings", "aligned").recordings, Path("aligned/anna_1.TextGrid").is_file()
    (2, True)
    """
    from pipeline.api.output_folder import choose_format, key_of, narrowband_caveats, output_folder
    from pipeline.base.parallel import cluster
    from pipeline.corpus import summary
    from pipeline.corpus.reading import read_corpus
    from pipeline.decode.boundaries import checked_symbols
    from pipeline.formats import ledger
    from pipeline.formats.outputs import OUTPUT_FORMATS

    corpus, output, reading = Path(corpus), Path(output), options.corpus_options(keywords)
    chosen = choose_format(format, OUTPUT_FORMATS | {"table": OUTPUT_FORMATS["csv"]})
    model, format, symbols = options.listening(model, device, progress), format.lower(), checked_symbols(symbols)
    doubts = None
    if page := options.optional_path(report):
        from pipeline.report.alignment import AlignmentReport

        ledger.require_report_place(page, overwrite)
        doubts = AlignmentReport()
    read = read_corpus(corpus, reading, inventory=model.inventory, for_alignment=True, progress=progress)
    summary.require_complete(read.findings, strict)
    by_file: defaultdict[Path, list[Utterance]] = defaultdict(list)
    for utterance in sorted(read.utterances, key=lambda utterance: utterance.start_s):
        by_file[output / f"{utterance.recording.name}{chosen.suffix}"].append(utterance)
    digest, corpus_key = model.digest(), key_of(corpus.resolve())
    keys = {file: key_of("align", digest, format, symbols, *map(_ingredients, each)) for file, each in by_file.items()}
    names = (summary.LEFT_OUT_FILE, summary.MISSING_WORDS_FILE, summary.MISFITS_FILE, _UNSPOKEN_FILE)
    lists = [output / name for name in names]
    if page and page.resolve() in {path.resolve() for path in (output, *by_file, *lists)}:
        raise SettingError(f"--report names {page}, which is another output of this command. Name another file.")
    if page and page.exists():
        ledger.require_replaceable([page], overwrite=True, inputs=read.inputs.files)

    with cluster(scheduler), output_folder(output) as folder:
        _require_transcripts_safe(by_file)
        statuses = {path: ledger.status(path) for path in lists}
        in_the_way = {
            path: state
            for path, (state, written) in statuses.items()
            if state == "foreign" or (state == "unedited" and written.key not in (None, corpus_key))
        }
        folder.plan(keys, overwrite=overwrite, inputs=read.inputs.files, others=in_the_way)
        failed = _align_missing(model, by_file, folder, format, symbols, doubts, progress)

        notes = {file: folder.notes[file] for file in by_file if file in folder.notes}
        misfits = [LeftOut(*row) for each in notes.values() for row in each["misfits"]]
        read.findings.left_out += [LeftOut(*row) for each in notes.values() for row in each["left_out"]] + failed
        unspoken = [UnspokenWord(*row) for each in notes.values() for row in each["unspoken"]]
        summary.write_list(output / _UNSPOKEN_FILE, UnspokenWord._fields, unspoken)
        summary.write_lists(read.findings, output)
        summary.write_list(output / summary.MISFITS_FILE, LeftOut._fields, misfits)
        for path in lists:
            state, written = ledger.status(path)
            if state == "edited":
                folder.kept.append(path)
            elif state == "unedited" and written.key != corpus_key:
                ledger.record(path, path, corpus_key)
    count = len(by_file.keys() & {*notes, *folder.kept})
    summary.require_complete(read.findings, strict or not count)
    if page and doubts:
        doubts.write(page, f"Alignment of {corpus.resolve().name}")
    if strict and unspoken:
        items = {word.item for word in unspoken}
        heading = f"{counted(len(unspoken), 'word')} not spoken, listed in {output / _UNSPOKEN_FILE}:"
        raise CorpusError("\n".join([heading, *summary.describe_items([m for m in misfits if m.item in items])]))
    caveats = narrowband_caveats({by_file[file][0].recording.name: each["narrow"] for file, each in notes.items()})
    remarks = folder.remarks() + ([f"Doubtful stretches: {page}"] if page else [])
    return AlignmentSummary(output, count, misfits, read.findings, folder.kept, caveats, remarks, unspoken)


def _align_missing(
    model: "Model",
    by_file: "Mapping[Path, Sequence[Utterance]]",
    folder: "OutputFolder",
    format: str,
    symbols: "PhoneSymbols | None",
    doubts: "AlignmentReport | None",
    progress: Progress,
) -> list[LeftOut]:
    """Make the files that `folder` lacks, and return the utterances of those for which nothing could be aligned.

    For a report, the files that are done already are aligned again but not written.
    """
    from pipeline.base.files import write_text
    from pipeline.base.parallel import parallel_map

    kept = set(folder.kept)
    files = [file for file in by_file if file not in kept] if doubts else list(folder.scratch)
    in_order = [utterance for file in files for utterance in by_file[file]]
    results = parallel_map(partial(_align_utterance, model, symbols), in_order, portable=True)
    failed, done = [], 0
    for file in files:
        turns, left_out, misfits, unspoken, narrow = [], [], [], [], []
        for utterance in by_file[file]:
            if isinstance(result := next(results), LeftOut):
                left_out.append(result)
                aligned = _unaligned(utterance)
            else:
                aligned, is_narrow = result
                misfits += [(utterance.name, aligned.misfit)] if aligned.misfit else []
                unspoken += [
                    UnspokenWord(utterance.name, n + 1, (utterance.words or ())[n].spelling, round(place.start_s, 2))
                    for place in aligned.mismatches
                    for n in place.words
                ]
                narrow.append(is_narrow)
                if doubts:
                    doubts.add(utterance, aligned)
            turns.append((utterance, aligned))
            done += 1
            progress.advance("Aligning", done, len(in_order))
        if not (scratch := folder.scratch.get(file)):
            continue
        if len(left_out) == len(turns):
            failed += left_out
            continue
        write_text(scratch, _render(turns, format))
        is_narrow = 2 * sum(narrow) > len(narrow)
        folder.commit(file, {"misfits": misfits, "left_out": left_out, "unspoken": unspoken, "narrow": is_narrow})
    next(results, None)  # The workers end with their last result.
    return failed


def _unaligned(utterance: "Utterance") -> "AlignedText":
    """Make the whole utterance noise, since an empty interval would be read as silence."""
    from pipeline.base.segments import Segment
    from pipeline.decode.boundaries import AlignedText, PhoneOrigin
    from pipeline.text.phone_sets import NOISE

    return AlignedText([], [Segment(utterance.start_s, utterance.end_s, NOISE, 0.0)], None, [], [], [PhoneOrigin()], [])


def _render(turns: "Sequence[tuple[Utterance, AlignedText]]", format: str) -> str:
    """Write the file of one recording."""
    from pipeline.api.output_folder import annotation_of
    from pipeline.formats import outputs, textgrid

    if format == "table":
        return outputs.render_phone_table(row for turn in turns for row in _phone_rows(*turn))
    last = turns[-1][0]
    tiers = [(utterance, {"words": aligned.words, "phones": aligned.phones}) for utterance, aligned in turns]
    annotation = annotation_of(last.recording.name, tiers)
    if format == "json":
        guessed = {each.words[s.word] for _, each in turns for s in each.sources if s.is_guessed and s.word is not None}
        return outputs.render_json(annotation, guessed)
    if format == "textgrid" and last.textgrid:
        annotation = textgrid.with_tiers_of(last.textgrid, annotation)
    return outputs.OUTPUT_FORMATS[format].render(annotation)


def _phone_rows(utterance: "Utterance", aligned: "AlignedText") -> "Iterator[PhoneRow]":
    """Yield a row for each phone. Pauses show only as neighbours."""
    from pipeline.base.phones import SILENCE
    from pipeline.formats.outputs import PhoneRow

    whose = (utterance.recording.name, utterance.name, utterance.speaker or utterance.tier)
    phones, words = ([None, *(each.label for each in tier), None] for tier in (aligned.phones, aligned.words))
    for place, (phone, source) in enumerate(zip(aligned.phones, aligned.sources, strict=True)):
        times = (float(phone.start_s), float(phone.end_s), float(phone.end_s - phone.start_s))
        row = PhoneRow(*whose, phone.label, source.stress, *times, phone.confidence, phones[place], phones[place + 2])
        if source.word is not None:
            word = aligned.words[source.word]
            yield row._replace(
                word=word.label,
                word_start_s=float(word.start_s),
                word_end_s=float(word.end_s),
                word_confidence=word.confidence,
                previous_word=words[source.word],
                next_word=words[source.word + 2],
                guessed=int(source.is_guessed),
            )
        elif phone.label != SILENCE:
            yield row


def _align_utterance(
    model: "Model", symbols: "PhoneSymbols | None", utterance: "Utterance"
) -> "tuple[AlignedText, bool] | LeftOut":
    """Return an utterance's times and whether it is narrow-band for the model, or why it cannot be aligned."""
    from pipeline.decode.mismatches import TOO_LONG
    from pipeline.features.reading import read_frames
    from pipeline.model import inference

    try:
        frames, _ = read_frames(utterance, model.config, need_sound=True)
    except AudioError as error:
        return LeftOut(utterance.name, str(error))
    aligned = inference.align_words(model, frames, utterance.words or (), utterance.start_s, utterance.end_s, symbols)
    return (aligned, model.is_too_narrowband(frames)) if aligned else LeftOut(utterance.name, TOO_LONG)


def _ingredients(utterance: "Utterance") -> tuple[object, ...]:
    """Return all that an utterance's part of its file depends on, besides the model."""
    from pipeline.api.output_folder import stamp

    recording, grid = utterance.recording, utterance.textgrid
    audio = (stamp(recording.path), recording.name, recording.channel, utterance.start_s, utterance.end_s)
    return (*audio, utterance.name, utterance.speaker, utterance.tier, utterance.words, grid and stamp(grid))


def _require_transcripts_safe(by_file: "Mapping[Path, Sequence[Utterance]]") -> None:
    """Refuse to write over a transcript. A corrected alignment that serves as one is kept like any edited file."""
    from pipeline.formats import ledger

    for file, utterances in by_file.items():
        for grid in {utterance.textgrid for utterance in utterances}:
            if grid and file.exists() and grid.samefile(file) and ledger.status(file).state != "edited":
                raise SettingError(
                    f"{grid} holds a transcript, which its alignment would replace. Name another folder with -o."
                )
