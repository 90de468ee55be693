"""Word and phone times from transcripts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pipeline.api.output_folder import (
    OutputFolder,
    SpeakerTurn,
    key_of,
    narrowband_caveats,
    output_folder,
    output_format,
    speaker_tiers,
    stamp,
)
from pipeline.base.arrays import Floats
from pipeline.base.errors import AudioError, SettingError
from pipeline.base.files import write_text
from pipeline.base.messages import SILENT, Findings, LeftOut, Progress, counted
from pipeline.base.parallel import parallel_map
from pipeline.base.segments import Annotation, Segment
from pipeline.corpus import summary
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.reading import read_corpus
from pipeline.corpus.records import Utterance
from pipeline.corpus.summary import require_complete
from pipeline.decode.alignment import TOO_LONG, AlignmentGraph, misfit
from pipeline.decode.boundaries import aligned_segments
from pipeline.features.logmel import log_mel
from pipeline.formats import ledger, textgrid
from pipeline.formats.outputs import OUTPUT_FORMATS, OutputFormat
from pipeline.model import inference
from pipeline.model.model import Model
from pipeline.store.building import excerpt_of, read_blocks
from pipeline.text.phone_sets import NOISE
from pipeline.text.transcripts import Word

_MISFITS_SHOWN = 5
_LISTS = (summary.LEFT_OUT_FILE, summary.MISSING_WORDS_FILE, summary.MISFITS_FILE)


class Times(NamedTuple):
    """`misfit` says why the text seems not to be what was said, and `is_narrow` is `Model.is_unused_to`."""

    words: list[Segment]
    phones: list[Segment]
    misfit: str | None
    is_narrow: bool


class AlignmentSummary(NamedTuple):
    folder: Path
    recordings: int
    misfits: list[LeftOut]
    findings: Findings
    kept: list[Path]
    caveats: list[str]
    remarks: list[str]

    def summary(self) -> list[str]:
        lines = [f"{self.folder}: aligned {counted(self.recordings, 'recording')}.", *self.remarks, *self.caveats]
        lines += summary.describe_findings(self.findings, self.folder)
        if self.misfits:
            lines.append(
                f"To check: {counted(len(self.misfits), 'utterance')}, listed in {self.folder / summary.MISFITS_FILE}"
            )
            lines += summary.describe_items(self.misfits[:_MISFITS_SHOWN])
        return lines


def align_words(model: Model, frames: Floats, words: Sequence[Word], start_s: float, end_s: float) -> Times | None:
    """None if the words have more phones than fit into the log-Mel `frames`."""
    aligned = inference.align(model.classifier, AlignmentGraph(words, model.inventory), frames)
    if aligned is None:
        return None
    rate = model.config.frames_per_second
    spellings = [word.spelling for word in words]
    segments = aligned_segments(aligned, frames, spellings, model.inventory, start_s, end_s, rate)
    return Times(*segments, misfit(aligned, rate, start_s), model.is_unused_to(frames))


def align_utterance(model: Model, utterance: Utterance) -> Times | LeftOut:
    try:
        frames = log_mel(read_blocks(excerpt_of(utterance), model.config), model.config)
    except AudioError as error:
        return LeftOut(utterance.name, str(error))
    times = align_words(model, frames, utterance.words or (), utterance.start_s, utterance.end_s)
    return times or LeftOut(utterance.name, TOO_LONG)


def align(
    model: Model,
    corpus: Path,
    output: Path,
    options: CorpusOptions | None = None,
    *,
    format: str = "textgrid",
    strict: bool = False,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> AlignmentSummary:
    """Write one file per recording into `output`, with lists of what needs a look."""
    chosen = output_format(format)
    read = read_corpus(
        corpus, options or CorpusOptions(), inventory=model.inventory, for_alignment=True, progress=progress
    )
    require_complete(read.findings, strict)
    by_file: defaultdict[Path, list[Utterance]] = defaultdict(list)
    for utterance in sorted(read.utterances, key=lambda utterance: utterance.start_s):
        by_file[output / f"{utterance.recording.name}{chosen.suffix}"].append(utterance)
    digest, corpus_key = model.digest(), key_of(corpus.resolve())
    keys = {file: key_of("align", digest, *map(_ingredients, each)) for file, each in by_file.items()}
    lists = [output / name for name in _LISTS]

    with output_folder(output) as folder:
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
    require_complete(read.findings, strict or not count)
    caveats = narrowband_caveats({by_file[file][0].recording.name: each["narrow"] for file, each in notes.items()})
    return AlignmentSummary(output, count, misfits, read.findings, folder.kept, caveats, folder.remarks())


def _ingredients(utterance: Utterance) -> tuple[object, ...]:
    recording, grid = utterance.recording, utterance.tier and utterance.textgrid
    heard = (stamp(recording.path), recording.name, recording.channel, utterance.start_s, utterance.end_s)
    return (*heard, utterance.name, utterance.speaker, utterance.tier, utterance.words, grid and stamp(grid))


def _require_transcripts_safe(by_file: Mapping[Path, Sequence[Utterance]]) -> None:
    """An alignment that the user has corrected may be the transcript by now, and is kept like any edited file."""
    for file, utterances in by_file.items():
        for grid in {utterance.textgrid for utterance in utterances}:
            if grid and file.exists() and grid.samefile(file) and ledger.status(file).state != "edited":
                raise SettingError(
                    f"{grid} holds a transcript, which its alignment would replace. Name another folder with -o."
                )


def _align_missing(
    model: Model,
    by_file: Mapping[Path, Sequence[Utterance]],
    folder: OutputFolder,
    chosen: OutputFormat,
    progress: Progress,
) -> list[LeftOut]:
    """Make the files that `folder` lacks, and return the utterances of those for which nothing could be aligned."""
    in_order = [utterance for file in folder.scratch for utterance in by_file[file]]
    results = parallel_map(partial(align_utterance, model), in_order, portable=True)
    failed, done = [], 0
    for file, scratch in folder.scratch.items():
        turns = []
        for utterance in by_file[file]:
            turns.append((utterance, next(results)))
            done += 1
            progress.advance("Aligning", done, len(in_order))
        aligned = [(utterance.name, times) for utterance, times in turns if isinstance(times, Times)]
        left_out = [result for _, result in turns if isinstance(result, LeftOut)]
        if not aligned:
            failed += left_out
            continue
        annotation = _annotation(turns)
        if chosen is OUTPUT_FORMATS["textgrid"]:
            annotation = _with_users_tiers(annotation, by_file[file][-1])
        write_text(scratch, chosen.render(annotation))
        misfits = [(name, times.misfit) for name, times in aligned if times.misfit]
        is_narrow = 2 * sum(times.is_narrow for _, times in aligned) > len(aligned)
        folder.commit(file, {"misfits": misfits, "left_out": left_out, "narrow": is_narrow})
    next(results, None)  # The workers end with their last result.
    return failed


def _annotation(results: Sequence[tuple[Utterance, Times | LeftOut]]) -> Annotation:
    """The word and phone tiers of one recording. An utterance that could not be aligned is noise, not silence."""
    has_several = len({utterance.tier or utterance.speaker for utterance, _ in results}) > 1
    turns = []
    for utterance, result in results:
        noise = Segment(utterance.start_s, utterance.end_s, NOISE, 0.0)
        times = result if isinstance(result, Times) else Times([], [noise], None, False)
        speaker = utterance.tier or (utterance.speaker if has_several else None)
        segments = {"words": times.words, "phones": times.phones}
        turns.append(SpeakerTurn(speaker, utterance.start_s, utterance.end_s, segments))
    recording = results[0][0].recording
    channel = None if recording.channel is None else recording.channel + 1
    return Annotation(recording.name, recording.duration_s, speaker_tiers(turns), channel)


def _with_users_tiers(annotation: Annotation, utterance: Utterance) -> Annotation:
    """An interview's own tiers follow ours, but for those that ours take the place of."""
    if not (utterance.tier and utterance.textgrid):
        return annotation
    ours = {textgrid.tier_name(tier) for tier in annotation.tiers}
    theirs = [tier for tier in textgrid.read(utterance.textgrid).tiers if tier.name not in ours]
    return replace(annotation, tiers=[*annotation.tiers, *theirs])
