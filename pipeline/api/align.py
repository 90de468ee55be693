"""The command that finds word and phone times from transcripts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Unpack

from pipeline.api import options
from pipeline.api.options import Option
from pipeline.base.errors import AudioError, CorpusError, SettingError
from pipeline.base.messages import SILENT, Findings, LeftOut, Progress, counted

if TYPE_CHECKING:
    from pipeline.api.output_folder import OutputFolder
    from pipeline.assessment.reading import Assessment
    from pipeline.assessment.scorer import Scorer
    from pipeline.corpus.records import Utterance
    from pipeline.decode.boundaries import AlignedText, PhoneSymbols
    from pipeline.model.model import Model
    from pipeline.report.alignment import AlignmentReport
    from pipeline.report.assessment import AssessmentReport

_MISFITS_SHOWN = 5
_UNSPOKEN_FILE, _SCORES_FILE = "unspoken.csv", "utterance-scores.csv"
_FORMATS_WITH_SCORES = ("json", "table")


class UnspokenWord(NamedTuple):
    """A word that was not said: its utterance, its number there from 1, its spelling and where it would have been."""

    item: str
    number: int
    word: str
    time_s: float


class UtteranceScore(NamedTuple):
    """An assessed utterance: its times, the mean score of its phones, their number and how many are marked down."""

    utterance: str
    speaker: str | None
    start_s: float
    end_s: float
    score: float | None
    phones: int
    marked_down: int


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
        scores: With `assess`, the pronunciation score of each utterance.
    """

    folder: Path
    recordings: int
    misfits: list[LeftOut]
    findings: Findings
    kept: list[Path]
    caveats: list[str]
    remarks: list[str]
    unspoken: list[UnspokenWord]
    scores: list[UtteranceScore]

    def summary(self) -> list[str]:
        """Return the lines that the command prints.

        >>> pipeline.align("recordings", "summed-up").summary()[0]
        'summed-up: aligned 2 recordings.'
        """
        from pipeline.corpus import summary

        lines = [f"{self.folder}: aligned {counted(self.recordings, 'recording')}.", *self.remarks, *self.caveats]
        lines += summary.describe_findings(self.findings, self.folder)
        if phones := sum(each.phones for each in self.scores):
            mean = sum((each.score or 0) * each.phones for each in self.scores) / phones
            lines.append(
                f"Pronunciation: {mean:.2f} of 2, with {sum(each.marked_down for each in self.scores):,} of "
                f"{counted(phones, 'phone')} marked down; by utterance in {self.folder / _SCORES_FILE}"
            )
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
    format: Annotated[
        str | None,
        Option("textgrid, ctm, json, csv, mlf, or table for a row per phone. [default: textgrid; json with --assess]"),
    ] = None,
    assess: Annotated[bool, Option("Score each phone of an English reading from 0 to 2.")] = False,
    symbols: Annotated[
        Literal["model", "lexicon", "ipa"] | None,
        Option("How to spell phones. [default: model, but mapped IPA stays as you wrote it]"),
    ] = None,
    report: Annotated[
        options.AnyPath | None, Option("Also write an HTML page of the doubtful stretches or the scores.")
    ] = None,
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
        format: `textgrid`, `ctm`, `json`, `csv`, `mlf` or `table`; by default the first, or `json` with `assess`.
        assess: Score the pronunciation of each phone from 0 to 2, and name the phone that was heard in its place.
        symbols: Spell the phones as the `model` does, as the `lexicon` does, or in `ipa`.
        report: Where to write an HTML page of the doubtful stretches or the scores, with audio.
        strict: Fail if anything has to be left out, or if words were not spoken.
        device: Where the network runs.
        scheduler: The address of a Dask cluster to work on.
        overwrite: Replace earlier results that nobody has edited.
        progress: Receives progress and remarks.
        keywords: The corpus options, such as `lexicon`.

    Returns:
        The `misfits`, `unspoken` words, `findings`, `kept` files, `caveats` and `scores`, and a `summary()`.

    >>> pipeline.align("recordings", "aligned").recordings, Path("aligned/anna_1.TextGrid").is_file()
    (2, True)
    >>> [each.utterance for each in pipeline.align("recordings", "assessed", assess=True).scores]
    ['anna_1', 'ben_1']
    """
    from pipeline.api.output_folder import choose_format, key_of, narrowband_caveats, output_folder
    from pipeline.assessment.reading import require_english
    from pipeline.assessment.scorer import Scorer
    from pipeline.base.parallel import cluster
    from pipeline.corpus import summary
    from pipeline.corpus.reading import read_corpus
    from pipeline.decode.boundaries import checked_symbols
    from pipeline.formats import ledger
    from pipeline.formats.outputs import OUTPUT_FORMATS

    corpus, output, reading = Path(corpus), Path(output), options.corpus_options(keywords)
    format = format or ("json" if assess else "textgrid")
    chosen = choose_format(format, OUTPUT_FORMATS | {"table": OUTPUT_FORMATS["csv"]})
    model, format, symbols, scorer = options.loaded(model), format.lower(), checked_symbols(symbols), None
    if assess:
        if format not in _FORMATS_WITH_SCORES:
            raise SettingError(f"The format {format} has no place for scores. With --assess, choose json or table.")
        require_english(reading.language)
        scorer = Scorer.of(model)
    model = options.listening(model, device, progress)
    shown = None
    if page := options.optional_path(report):
        ledger.require_report_place(page, overwrite)
        shown = _new_report(assess)
    read = read_corpus(corpus, reading, inventory=model.inventory, for_alignment=True, progress=progress)
    summary.require_complete(read.findings, strict)
    by_file: defaultdict[Path, list[Utterance]] = defaultdict(list)
    for utterance in sorted(read.utterances, key=lambda utterance: utterance.start_s):
        by_file[output / f"{utterance.recording.name}{chosen.suffix}"].append(utterance)
    digest, corpus_key = model.digest(), key_of(corpus.resolve())
    job = "align" if scorer is None else [array.tobytes() for array in scorer.weights.values()]
    settings = key_of(job, digest, format, symbols)
    keys = {file: key_of(settings, *map(_ingredients, each)) for file, each in by_file.items()}
    names = (summary.LEFT_OUT_FILE, summary.MISSING_WORDS_FILE, summary.MISFITS_FILE, _UNSPOKEN_FILE, _SCORES_FILE)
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
        failed = _align_missing(model, scorer, by_file, folder, format, symbols, shown, progress)

        notes = {file: folder.notes[file] for file in by_file if file in folder.notes}
        misfits = [LeftOut(*row) for each in notes.values() for row in each["misfits"]]
        read.findings.left_out += [LeftOut(*row) for each in notes.values() for row in each["left_out"]] + failed
        unspoken = [UnspokenWord(*row) for each in notes.values() for row in each["unspoken"]]
        summary.write_list(output / _UNSPOKEN_FILE, UnspokenWord._fields, unspoken)
        scores = [UtteranceScore(*row) for each in notes.values() for row in each["scores"]]
        summary.write_list(output / _SCORES_FILE, UtteranceScore._fields, scores)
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
    if page and shown:
        shown.write(page, f"{'Pronunciation in' if assess else 'Alignment of'} {corpus.resolve().name}")
    if strict and unspoken:
        items = {word.item for word in unspoken}
        heading = f"{counted(len(unspoken), 'word')} not spoken, listed in {output / _UNSPOKEN_FILE}:"
        raise CorpusError("\n".join([heading, *summary.describe_items([m for m in misfits if m.item in items])]))
    caveats = narrowband_caveats({by_file[file][0].recording.name: each["narrow"] for file, each in notes.items()})
    remarks = folder.remarks() + ([f"{'Report' if assess else 'Doubtful stretches'}: {page}"] if page else [])
    return AlignmentSummary(output, count, misfits, read.findings, folder.kept, caveats, remarks, unspoken, scores)


def _new_report(assess: bool) -> "AlignmentReport | AssessmentReport":
    from pipeline.report.alignment import AlignmentReport
    from pipeline.report.assessment import AssessmentReport

    return AssessmentReport() if assess else AlignmentReport()


def _align_missing(
    model: "Model",
    scorer: "Scorer | None",
    by_file: "Mapping[Path, Sequence[Utterance]]",
    folder: "OutputFolder",
    format: str,
    symbols: "PhoneSymbols | None",
    report: "AlignmentReport | AssessmentReport | None",
    progress: Progress,
) -> list[LeftOut]:
    """Make the files that `folder` lacks, and return the utterances of those for which nothing could be aligned.

    For a report, the files that are done already are aligned again but not written.
    """
    from pipeline.api.aligned_files import AlignedTurn, render
    from pipeline.base.files import write_text
    from pipeline.base.parallel import parallel_map

    kept = set(folder.kept)
    files = [file for file in by_file if file not in kept] if report else list(folder.scratch)
    in_order = [utterance for file in files for utterance in by_file[file]]
    results = parallel_map(partial(_align_utterance, model, scorer, symbols), in_order, portable=True)
    failed, done = [], 0
    for file in files:
        turns, left_out, misfits, unspoken, narrow, scores = [], [], [], [], [], []
        for utterance in by_file[file]:
            if isinstance(result := next(results), LeftOut):
                left_out.append(result)
                turn = AlignedTurn(utterance, _unaligned(utterance), None)
            else:
                aligned, assessment, is_narrow = result
                turn = AlignedTurn(utterance, aligned, assessment)
                scores += [_summed_up(utterance, assessment)] if assessment else []
                misfits += [(utterance.name, aligned.misfit)] if aligned.misfit else []
                unspoken += [
                    UnspokenWord(utterance.name, n + 1, (utterance.words or ())[n].spelling, round(place.start_s, 2))
                    for place in aligned.mismatches
                    for n in place.words
                ]
                narrow.append(is_narrow)
                if report:
                    report.add(utterance, assessment or aligned)  # type: ignore[arg-type]  # Each report gets its kind.
            turns.append(turn)
            done += 1
            progress.advance("Aligning", done, len(in_order))
        if not (scratch := folder.scratch.get(file)):
            continue
        if len(left_out) == len(turns):
            failed += left_out
            continue
        write_text(scratch, render(turns, format, [each._asdict() for each in scores]))
        is_narrow = 2 * sum(narrow) > len(narrow)
        lists = {"misfits": misfits, "left_out": left_out, "unspoken": unspoken, "scores": scores}
        folder.commit(file, {**lists, "narrow": is_narrow})
    next(results, None)  # The workers end with their last result.
    return failed


def _unaligned(utterance: "Utterance") -> "AlignedText":
    """Make the whole utterance noise, since an empty interval would be read as silence."""
    from pipeline.base.segments import Segment
    from pipeline.decode.boundaries import AlignedText, PhoneOrigin
    from pipeline.text.phone_sets import NOISE

    return AlignedText([], [Segment(utterance.start_s, utterance.end_s, NOISE, 0.0)], None, [], [], [PhoneOrigin()], [])


def _summed_up(utterance: "Utterance", assessment: "Assessment") -> UtteranceScore:
    from pipeline.assessment.scorer import MARKED_DOWN

    is_down = [score < MARKED_DOWN for score in assessment.scores if score is not None]
    whose, times = (utterance.name, utterance.speaker or utterance.tier), (utterance.start_s, utterance.end_s)
    return UtteranceScore(*whose, round(times[0], 3), round(times[1], 3), assessment.score, len(is_down), sum(is_down))


def _align_utterance(
    model: "Model", scorer: "Scorer | None", symbols: "PhoneSymbols | None", utterance: "Utterance"
) -> "tuple[AlignedText, Assessment | None, bool] | LeftOut":
    """Return an utterance's times, any scores and whether it is narrow-band for the model, or why it has none."""
    from pipeline.assessment.reading import assess
    from pipeline.decode.mismatches import TOO_LONG
    from pipeline.features.reading import read_frames
    from pipeline.model import inference

    try:
        frames, _ = read_frames(utterance, model.config, need_sound=True)
    except AudioError as error:
        return LeftOut(utterance.name, str(error))
    speech = (frames, utterance.words or (), utterance.start_s, utterance.end_s, symbols)
    if scorer:
        aligned = assessment.aligned if (assessment := assess(model, scorer, *speech)) else None
    else:
        aligned, assessment = inference.align_words(model, *speech), None
    return (aligned, assessment, model.is_too_narrowband(frames)) if aligned else LeftOut(utterance.name, TOO_LONG)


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
