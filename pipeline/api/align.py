"""The command that finds word and phone times from transcripts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, Unpack

from pipeline.api import options
from pipeline.api.options import Option
from pipeline.base.errors import AudioError, SettingError
from pipeline.base.messages import SILENT, Findings, LeftOut, Progress, counted

if TYPE_CHECKING:
    from pipeline.api.output_folder import OutputFolder
    from pipeline.corpus.records import Utterance
    from pipeline.decode.boundaries import AlignedText
    from pipeline.formats.outputs import OutputFormat
    from pipeline.model.model import Model

_MISFITS_SHOWN = 5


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
    """

    folder: Path
    recordings: int
    misfits: list[LeftOut]
    findings: Findings
    kept: list[Path]
    caveats: list[str]
    remarks: list[str]

    def summary(self) -> list[str]:
        """Return the lines that the command prints.

        >>> pipeline.align("recordings", "summed-up").summary()[0]
        'summed-up: aligned 2 recordings.'
        """
        from pipeline.corpus import summary

        lines = [f"{self.folder}: aligned {counted(self.recordings, 'recording')}.", *self.remarks, *self.caveats]
        lines += summary.describe_findings(self.findings, self.folder)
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
    format: Annotated[str, Option("textgrid, ctm, json, csv or mlf.")] = "textgrid",
    strict: options.Strict = False,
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
        format: `textgrid`, `ctm`, `json`, `csv` or `mlf`.
        strict: Fail if anything has to be left out.
        device: Where the network runs.
        scheduler: The address of a Dask cluster to work on.
        overwrite: Replace earlier results that nobody has edited.
        progress: Receives progress and remarks.
        keywords: The corpus options, such as `lexicon`.

    Returns:
        The `misfits`, `findings`, `kept` files and `caveats`, and a `summary()`.

    >>> pipeline.align("recordings", "aligned").recordings, Path("aligned/anna_1.TextGrid").is_file()
    (2, True)
    """
    from pipeline.api.output_folder import choose_format, key_of, narrowband_caveats, output_folder
    from pipeline.base.parallel import cluster
    from pipeline.corpus import summary
    from pipeline.corpus.reading import read_corpus
    from pipeline.formats import ledger
    from pipeline.formats.outputs import OUTPUT_FORMATS

    corpus, output, reading = Path(corpus), Path(output), options.corpus_options(keywords)
    model, chosen = options.loaded(model, device), choose_format(format, OUTPUT_FORMATS)
    read = read_corpus(corpus, reading, inventory=model.inventory, for_alignment=True, progress=progress)
    summary.require_complete(read.findings, strict)
    by_file: defaultdict[Path, list[Utterance]] = defaultdict(list)
    for utterance in sorted(read.utterances, key=lambda utterance: utterance.start_s):
        by_file[output / f"{utterance.recording.name}{chosen.suffix}"].append(utterance)
    digest, corpus_key = model.digest(), key_of(corpus.resolve())
    keys = {file: key_of("align", digest, *map(_ingredients, each)) for file, each in by_file.items()}
    lists = [output / name for name in (summary.LEFT_OUT_FILE, summary.MISSING_WORDS_FILE, summary.MISFITS_FILE)]

    with cluster(scheduler), output_folder(output) as folder:
        _require_transcripts_safe(by_file)
        statuses = {path: ledger.status(path) for path in lists}
        in_the_way = {
            path: state
            for path, (state, written) in statuses.items()
            if state == "foreign" or (state == "unedited" and written.key not in (None, corpus_key))
        }
        folder.plan(keys, overwrite=overwrite, inputs=read.inputs.files, others=in_the_way)
        failed = _align_missing(model, by_file, folder, chosen, progress)

        notes = {file: folder.notes[file] for file in by_file if file in folder.notes}
        misfits = [LeftOut(*row) for each in notes.values() for row in each["misfits"]]
        read.findings.left_out += [LeftOut(*row) for each in notes.values() for row in each["left_out"]] + failed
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
    caveats = narrowband_caveats({by_file[file][0].recording.name: each["narrow"] for file, each in notes.items()})
    return AlignmentSummary(output, count, misfits, read.findings, folder.kept, caveats, folder.remarks())


def _align_missing(
    model: "Model",
    by_file: "Mapping[Path, Sequence[Utterance]]",
    folder: "OutputFolder",
    chosen: "OutputFormat",
    progress: Progress,
) -> list[LeftOut]:
    """Make the files that `folder` lacks, and return the utterances of those for which nothing could be aligned."""
    from pipeline.api.output_folder import annotation_of
    from pipeline.base.files import write_text
    from pipeline.base.parallel import parallel_map
    from pipeline.base.segments import Segment
    from pipeline.formats import textgrid
    from pipeline.text.phone_sets import NOISE

    in_order = [utterance for file in folder.scratch for utterance in by_file[file]]
    results = parallel_map(partial(_align_utterance, model), in_order, portable=True)
    failed, done = [], 0
    for file, scratch in folder.scratch.items():
        turns, left_out, misfits, narrow = [], [], [], []
        for utterance in by_file[file]:
            if isinstance(result := next(results), LeftOut):
                left_out.append(result)
                # An empty interval would be read as silence.
                tiers = {"words": [], "phones": [Segment(utterance.start_s, utterance.end_s, NOISE, 0.0)]}
            else:
                aligned, is_narrow = result
                tiers = {"words": aligned.words, "phones": aligned.phones}
                misfits += [(utterance.name, aligned.misfit)] if aligned.misfit else []
                narrow.append(is_narrow)
            turns.append((utterance, tiers))
            done += 1
            progress.advance("Aligning", done, len(in_order))
        if len(left_out) == len(turns):
            failed += left_out
            continue
        annotation = annotation_of(utterance.recording.name, turns)
        if chosen.suffix == ".TextGrid" and utterance.textgrid:
            annotation = textgrid.with_tiers_of(utterance.textgrid, annotation)
        write_text(scratch, chosen.render(annotation))
        folder.commit(file, {"misfits": misfits, "left_out": left_out, "narrow": 2 * sum(narrow) > len(narrow)})
    next(results, None)  # The workers end with their last result.
    return failed


def _align_utterance(model: "Model", utterance: "Utterance") -> "tuple[AlignedText, bool] | LeftOut":
    """Return an utterance's times and whether it is narrow-band for the model, or why it cannot be aligned."""
    from pipeline.decode.alignment import TOO_LONG
    from pipeline.features.reading import read_frames
    from pipeline.model import inference

    try:
        frames, _ = read_frames(utterance, model.config, need_sound=True)
    except AudioError as error:
        return LeftOut(utterance.name, str(error))
    aligned = inference.align_words(model, frames, utterance.words or (), utterance.start_s, utterance.end_s)
    return (aligned, model.is_unused_to(frames)) if aligned else LeftOut(utterance.name, TOO_LONG)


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
