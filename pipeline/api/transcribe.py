"""The command that recognizes timed phones in new recordings."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from pipeline.api import options
from pipeline.api.options import AnyPath, Argument, Option, Paths
from pipeline.base.errors import SettingError
from pipeline.base.messages import SILENT, Progress

if TYPE_CHECKING:
    from io import BufferedIOBase

    from pipeline.api.recordings import Processed
    from pipeline.base.arrays import Floats
    from pipeline.base.segments import Annotation
    from pipeline.corpus.records import Utterance
    from pipeline.model.model import Model

PLOT_SECONDS = 10
"""Phone labels cannot be read in a plot of more."""
STANDARD_INPUT = "-"


def transcribe(
    audio: Annotated[
        Paths, Argument("Recordings, folders to search, Kaldi data directories or manifests; or - for live speech.")
    ],
    output: Annotated[
        AnyPath | None, Option("A folder for one file per recording. [default: print]", "--output", "-o")
    ] = None,
    *,
    model: options.ModelChoice = None,
    format: Annotated[
        str | None, Option("textgrid, ctm, json, csv or mlf. [default: textgrid with -o, else ctm]")
    ] = None,
    ipa: Annotated[bool, Option("Spell the English phones in IPA.")] = False,
    plot: Annotated[bool, Option("Also draw the start of each recording as a PNG. Needs -o.")] = False,
    channel: options.Channel = None,
    sample_rate: Annotated[
        int | None, Option("The rate of the 16-bit mono samples that - reads from standard input.", metavar="HZ")
    ] = None,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
) -> "Processed[Any]":
    """Recognize timed phones in recordings.

    Args:
        audio: Recordings, folders to search, Kaldi data directories or manifests. The text `-` is live speech on
            standard input.
        output: A folder for one file per recording. Without it, nothing is written.
        model: A model or its path; by default the bundled English one.
        format: `textgrid`, `ctm`, `json`, `csv` or `mlf`; by default `textgrid` with `output`, else `ctm`.
        ipa: Spell the English phones in IPA.
        plot: Also draw the start of each recording as a PNG.
        channel: The audio channel, counted from 1; by default all are mixed.
        sample_rate: That of raw samples on standard input, in Hz.
        device: Where the network runs.
        scheduler: The address of a Dask cluster to work on.
        overwrite: Replace earlier results that nobody has edited.
        progress: Receives progress and remarks.

    Returns:
        The `results` and `failures` by recording name. With `output` a result is the file. Without, it is the
        recording's `Annotation`, and `text` holds them all in `format`. With `-`, `lines` yields CTM as phones settle.

    >>> pipeline.transcribe("recordings", "grids").results["anna_1"].name
    'anna_1.TextGrid'
    >>> pipeline.transcribe("hello.wav").text.split()[0]
    'hello'
    """
    from pipeline.api.output_folder import choose_format, narrowband_caveats, output_folder
    from pipeline.api.recordings import Processed, find_recordings, key_of_speech, process_recordings, write_missing
    from pipeline.base.files import write_text
    from pipeline.base.parallel import cluster, reachable
    from pipeline.formats.outputs import OUTPUT_FORMATS

    named = [audio] if isinstance(audio, str | os.PathLike) else list(audio)
    if STANDARD_INPUT in named:  # As text only, since `Path` makes the same of `./-`.
        refused = {"other recordings": named[1:], "-o": output, "--plot": plot, "--scheduler": scheduler}
        refused[f"--format {format}"] = format not in (None, "ctm")
        if given := [name for name, value in refused.items() if value]:
            raise SettingError(f"Live speech from - is printed as CTM, and does not go with {' or '.join(given)}.")
        return Processed({}, {}, lines=_live_lines(options.loaded(model, device), sample_rate, ipa, channel))
    if sample_rate is not None:
        raise SettingError("--sample-rate is for the raw samples that - reads from standard input. Files state theirs.")
    if plot and output is None:
        raise SettingError("--plot writes a picture per recording. Name a folder for them with -o.")
    model = options.listening(model, device, progress)
    chosen = choose_format(format or ("ctm" if output is None else "textgrid"), OUTPUT_FORMATS)
    annotate = partial(_annotate, model, ipa)

    def write(name: str, utterances: "Sequence[Utterance]", places: Sequence[Path | None]) -> bool:
        annotation, is_narrow = annotate(name, utterances, places[1] if plot else None)
        if places[0]:
            write_text(places[0], chosen.render(annotation))
        return is_narrow

    with cluster(scheduler):
        found = find_recordings(options.all_paths(named), channel, progress)
        if output is not None:
            suffixes, place = [chosen.suffix, ".png"] if plot else [chosen.suffix], reachable(Path(output))
            files = {name: [place / f"{name}{suffix}" for suffix in suffixes] for name in found.recordings}
            settings = ("transcribe", model.digest(), ipa)
            keys = {path: key_of_speech(found.recordings[n], settings, n) for n in files for path in files[n]}
            with output_folder(Path(output)) as folder:
                folder.plan(keys, overwrite=overwrite, inputs=found.inputs, others={})
                return write_missing(found, files, folder, write, "Transcribing", progress)
        if not chosen.render_many and len(found.recordings) > 1:
            raise SettingError(f"A {chosen.suffix} file holds one recording. Name a folder for them with -o.")
        done = process_recordings(found.recordings, annotate, "Transcribing", progress, failures=found.failures)
    caveats = narrowband_caveats({name: is_narrow for name, (_, is_narrow) in done.results.items()})
    for line in caveats:
        progress.note(line)
    results: dict[str, Any] = {name: annotation for name, (annotation, _) in done.results.items()}
    annotations = list(results.values())
    text = chosen.render_many(annotations) if chosen.render_many else "".join(map(chosen.render, annotations))
    return replace(done, results=results, caveats=caveats, text=text)


def _live_lines(model: "Model", sample_rate: int | None, ipa: bool, channel: int | None) -> Iterator[str]:
    """Check the start of standard input, and return the CTM lines of its phones, which are made as they are taken."""
    from pipeline.audio.live import read_pipe
    from pipeline.base.segments import Annotation, Tier
    from pipeline.formats import ctm
    from pipeline.model.stream import Stream, require_log_mel

    require_log_mel(model)
    if sys.stdin is None or sys.stdin.isatty():
        raise SettingError("- reads samples from standard input. Pipe a recorder into this command.")
    rate, pieces = read_pipe(cast("BufferedIOBase", sys.stdin.buffer), "standard input", sample_rate)
    phones = Stream(model, rate, "phone", ipa=ipa, channel=channel).phones_in(pieces)
    return (ctm.render(Annotation("stdin", each.end_s, [Tier("phones", [each.segment])], channel)) for each in phones)


def _annotate(
    model: "Model", ipa: bool, name: str, utterances: "Sequence[Utterance]", picture: Path | None = None
) -> "tuple[Annotation, bool]":
    """Return a recording's phones, and whether most of it is narrow-band for the model. `picture` gets its start."""
    from pipeline.api.output_folder import annotation_of
    from pipeline.api.recordings import require_file
    from pipeline.features.reading import read_frames
    from pipeline.model import inference

    require_file(utterances[0].recording.path)
    turns, narrow_count = [], 0
    for number, listed in enumerate(utterances):
        frames, duration_s = read_frames(listed, model.config)
        utterance = replace(listed, end_s=duration_s) if math.isinf(listed.end_s) else listed
        phones = inference.transcribe(model, frames, utterance.start_s, utterance.end_s, ipa=ipa)
        turns.append((utterance, {"phones": phones}))
        narrow_count += model.is_too_narrowband(frames)
        if picture and not number and len(frames):
            _plot(model, ipa, utterance, frames, picture)
    return annotation_of(name, turns), 2 * narrow_count > len(turns)


def _plot(model: "Model", ipa: bool, utterance: "Utterance", frames: "Floats", path: Path) -> None:
    """Draw the first `PLOT_SECONDS` of an utterance's frames (frames, bands) into a PNG file."""
    import numpy as np

    from pipeline.model import inference
    from pipeline.report.example import Example, save_example

    name, duration_s, rate = utterance.name, utterance.end_s - utterance.start_s, model.config.frames_per_second
    shown = frames[: round(PLOT_SECONDS * rate)]
    if len(shown) < len(frames):
        name = f"{name} (the first {PLOT_SECONDS} s of {duration_s:,.1f} s)"
    rows = chain.from_iterable(inference.posteriors(model, frames, "phone"))
    posteriors = np.array(list(islice(rows, len(shown))))
    phones = inference.transcribe(model, frames, 0, duration_s, ipa=ipa)
    save_example(
        Example(name, len(shown) / rate, shown, posteriors, inference.spellings(model, ipa), None, phones), path
    )
