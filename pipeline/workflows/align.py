"""Word and phone times from transcripts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pipeline import labelling
from pipeline.arrays import Floats
from pipeline.corpus import summary
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.prepare import read_blocks
from pipeline.corpus.reading import read_corpus
from pipeline.corpus.records import Findings, LeftOut, Recording, Utterance, Word
from pipeline.corpus.wording import counted
from pipeline.errors import AudioError, SettingError
from pipeline.formats import textgrid
from pipeline.hmm.alignment import Transcript
from pipeline.misfit import TOO_LONG, misfit
from pipeline.model import Model
from pipeline.parallel import parallel_map
from pipeline.progress import SILENT, Progress
from pipeline.segments import Annotation, Segment, Tier
from pipeline.timing import aligned_segments
from pipeline.workflows.outputs import OutputFolder, output_format
from pipeline.workflows.overwriting import require_free
from pipeline.workflows.prepare import require_complete

_MISFITS_SHOWN = 5


class Times(NamedTuple):
    """`misfit` says why the text seems not to be what was said."""

    words: list[Segment]
    phones: list[Segment]
    misfit: str | None


class AlignmentSummary(NamedTuple):
    folder: Path
    recordings: int
    misfits: list[LeftOut]
    findings: Findings

    def summary(self) -> list[str]:
        lines = [f"{self.folder}: aligned {counted(self.recordings, 'recording')}."]
        lines += summary.describe_findings(self.findings, self.folder)
        if self.misfits:
            lines.append(
                f"To check: {counted(len(self.misfits), 'utterance')}, listed in {self.folder / summary.MISFITS_FILE}"
            )
            lines += summary.describe_items(self.misfits[:_MISFITS_SHOWN])
        return lines


def align_words(model: Model, frames: Floats, words: Sequence[Word], start_s: float, end_s: float) -> Times | None:
    """None if the words have more phones than fit into the log-Mel `frames`."""
    aligned = labelling.align(model.classifier, Transcript(words, model.inventory), frames)
    if aligned is None:
        return None
    spellings = [word.spelling for word in words]
    return Times(
        *aligned_segments(aligned, frames, spellings, model.inventory, start_s, end_s), misfit(aligned, start_s)
    )


def align_utterance(model: Model, utterance: Utterance) -> Times | LeftOut:
    try:
        frames = model.classifier.front_end.log_mel(read_blocks(utterance))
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
    folder = OutputFolder(output, output_format(format))
    read = read_corpus(
        corpus, options or CorpusOptions(), inventory=model.inventory, for_alignment=True, progress=progress
    )
    require_complete(read.findings, strict)
    by_recording: defaultdict[Recording, list[Utterance]] = defaultdict(list)
    for utterance in sorted(read.utterances, key=lambda utterance: utterance.start_s):
        by_recording[utterance.recording].append(utterance)
    for utterance in read.utterances:
        if utterance.textgrid and utterance.textgrid.resolve() == folder.file(utterance.recording.name).resolve():
            raise SettingError(
                f"{utterance.textgrid} holds a transcript, which its alignment would replace. "
                "Name another folder with -o."
            )
    if not overwrite:
        folder.require_free(recording.name for recording in by_recording)
        require_free(
            output / name for name in (summary.LEFT_OUT_FILE, summary.MISSING_WORDS_FILE, summary.MISFITS_FILE)
        )

    in_order = [utterance for utterances in by_recording.values() for utterance in utterances]
    misfits, written = [], 0
    turns: list[tuple[Utterance, Times]] = []
    results = zip(in_order, parallel_map(partial(align_utterance, model), in_order, portable=True), strict=True)
    for done, (utterance, result) in enumerate(results, 1):
        if isinstance(result, LeftOut):
            read.findings.left_out.append(result)
        else:
            turns.append((utterance, result))
            if result.misfit:
                misfits.append(LeftOut(utterance.name, result.misfit))
        if turns and utterance is by_recording[utterance.recording][-1]:
            annotation = _annotation(utterance.recording, turns)
            folder.write(
                _with_users_tiers(annotation, utterance) if folder.format.suffix == ".TextGrid" else annotation
            )
            turns, written = [], written + 1
        progress.advance("Aligning", done, len(in_order))

    summary.write_lists(read.findings, output)
    summary.write_list(output / summary.MISFITS_FILE, LeftOut._fields, misfits)
    require_complete(read.findings, strict or not written)
    return AlignmentSummary(output, written, misfits, read.findings)


def _annotation(recording: Recording, turns: Sequence[tuple[Utterance, Times]]) -> Annotation:
    """A pair of tiers per speaker, and one more wherever a speaker's own utterances overlap."""
    has_several = len({utterance.tier or utterance.speaker for utterance, _ in turns}) > 1
    pairs: list[tuple[str | None, list[Segment], list[Segment]]] = []
    free_from: list[float] = []
    for utterance, times in turns:
        speaker = utterance.tier or (utterance.speaker if has_several else None)
        fitting = (i for i, pair in enumerate(pairs) if pair[0] == speaker and free_from[i] <= utterance.start_s)
        number = next(fitting, len(pairs))
        if number == len(pairs):
            pairs.append((speaker, [], []))
            free_from.append(0)
        pairs[number][1].extend(times.words)
        pairs[number][2].extend(times.phones)
        free_from[number] = utterance.end_s
    tiers = [tier for who, words, phones in pairs for tier in (Tier("words", words, who), Tier("phones", phones, who))]
    return Annotation(recording.name, recording.duration_s, tiers)


def _with_users_tiers(annotation: Annotation, utterance: Utterance) -> Annotation:
    """An interview's own tiers follow ours, but for those that ours take the place of."""
    if not (utterance.tier and utterance.textgrid):
        return annotation
    ours = {textgrid.tier_name(tier) for tier in annotation.tiers}
    theirs = [tier for tier in textgrid.read(utterance.textgrid).tiers if tier.name not in ours]
    return replace(annotation, tiers=[*annotation.tiers, *theirs])
