"""Working through the recordings that a user names: files, folders to search, and manifests."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Generic, Literal, NamedTuple, TypeVar

from pipeline import audio
from pipeline.api.output_folder import OutputFolder, key_of, narrowband_caveats, stamp
from pipeline.base.errors import AudioError, CorpusError, FormatError
from pipeline.base.files import Names, files_under
from pipeline.base.messages import Findings, Progress
from pipeline.base.parallel import parallel_map, reachable, worker_count
from pipeline.features.config import FrontEndConfig
from pipeline.features.logmel import log_mel
from pipeline.model.inference import Speech, read_speech

Item = TypeVar("Item")
Result = TypeVar("Result")

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".scp", ".json", ".jsonl", ".gz")
_WORTH_PROCESSES = 1500
"""So many files may well be tiny, and their work then holds the GIL; processes need a second to start."""
_BATCH = 100
"""The model travels with each batch."""


class Stretch(NamedTuple):
    """An utterance within a recording. Without `end_s`, it is the whole recording."""

    name: str = ""
    start_s: float = 0.0
    end_s: float | None = None
    speaker: str | None = None


class Excerpts(NamedTuple):
    """What is to be heard of one file. `channel` counts from 1, and `duration_s` is known where there are segments."""

    path: Path
    channel: int | None = None
    stretches: tuple[Stretch, ...] = (Stretch(),)
    duration_s: float | None = None

    def read(self, config: FrontEndConfig, stretch: Stretch) -> Speech:
        if stretch.end_s is None:
            return read_speech(config, require_file(self.path), channel=self.channel)
        # The stated length of compressed audio may fall short of what it holds.
        end_s = None if stretch.end_s == self.duration_s else stretch.end_s
        blocks = audio.read_blocks(
            self.path,
            channel=audio.channel_index(self.channel),
            start_s=stretch.start_s,
            end_s=end_s,
            sample_rate=config.sample_rate,
        )
        return Speech(log_mel(blocks, config), stretch.end_s - stretch.start_s)

    def key(self, *settings: object) -> str:
        return key_of(stamp(self.path), self.channel, self.stretches, settings)


@dataclass(frozen=True)
class Processed(Generic[Result]):
    """By recording name, in the order given: what came of the good ones, and why the others cannot be read.

    `kept` has the output files that the user has edited, and `caveats` what to know before trusting the results.
    """

    results: dict[str, Result]
    failures: dict[str, AudioError]
    kept: list[Path] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


class Found(NamedTuple):
    """The recordings by name, why other items cannot be done, and all files that the command reads."""

    recordings: dict[str, Excerpts]
    failures: dict[str, AudioError]
    inputs: list[Path]


def find_recordings(
    paths: Iterable[Path], channel: int | None, progress: Progress, *, per_utterance: bool = False
) -> Found:
    """What manifests list, and then every other recording. `channel` holds where a manifest names none.

    With `per_utterance`, each segment of a manifest counts as a recording, under its own name.
    """
    found, names = Found({}, {}, []), Names()
    depths: dict[Path, int] = {}
    for path in dict.fromkeys(paths):
        is_folder = path.is_dir()
        files = files_under(path) if is_folder else [path]
        manifests = [file for file in files if file.suffix.lower() in _MANIFEST_SUFFIXES]
        recordings = [file for file in files if file.suffix.lower() in audio.AUDIO_SUFFIXES] if is_folder else []
        listed = (
            _listed(path, channel, per_utterance, found.failures, bool(recordings), progress) if manifests else None
        )
        if listed is None:
            recordings = recordings or [path]
        else:
            found.inputs.extend(() if is_folder else manifests)
            found.recordings.update({names.claim(name): excerpts for name, excerpts in listed})
            heard = {excerpts.path.resolve() for _, excerpts in listed}
            recordings = [file for file in recordings if file.resolve() not in heard]
        for file in sorted(recordings):
            depths.setdefault(file, max(len(file.parts) - len(path.parts), 1))
    found.recordings.update({names.claim(name): Excerpts(reachable(file), channel) for name, file in _named(depths)})
    found.inputs.extend(excerpts.path for excerpts in found.recordings.values())
    return found


def _listed(
    path: Path,
    channel: int | None,
    per_utterance: bool,
    failures: dict[str, AudioError],
    has_audio: bool,
    progress: Progress,
) -> list[tuple[str, Excerpts]] | None:
    """The named contents of a Kaldi directory or a manifest, or None if `path` is a plain folder."""
    # One recording or a plain folder does without these imports.
    from pipeline.corpus.reading import list_utterances

    findings = Findings()
    try:
        listing = list_utterances(path, audio.channel_index(channel), findings, manifests_only=has_audio)
    except (CorpusError, FormatError) as error:
        if not has_audio:
            failures[str(path)] = AudioError(str(error))
            return []
        progress.note(f"{error}\nThe recordings in {path} are taken whole.")
        return None
    if listing is None:
        return None
    listed = []
    for recording, utterances in listing.items():
        name, file = recording.name, recording.path
        picked = None if recording.channel is None else recording.channel + 1
        duration_s = None if math.isinf(recording.duration_s) else recording.duration_s
        stretches = [
            Stretch(each.name, each.start_s, None if math.isinf(each.end_s) else each.end_s, each.speaker)
            for each in utterances
        ]
        if per_utterance:
            listed += [(stretch.name, Excerpts(file, picked, (stretch,), duration_s)) for stretch in stretches]
        else:
            listed.append((name, Excerpts(file, picked, tuple(stretches), duration_s)))
    for left_out in findings.left_out:
        failures[left_out.item] = AudioError(f"{left_out.item}: {left_out.reason}")
    if not (listed or findings.left_out or has_audio):
        failures[str(path)] = AudioError(f"{path}: lists no recordings")
    return listed


def _named(given: Mapping[Path, int]) -> Iterable[tuple[str, Path]]:
    """Files under so many of the last parts of their paths, without the suffix; more of the path where two clash."""
    files: dict[Path, Path] = {}
    for file in given:
        files.setdefault(file.absolute().parent.resolve() / file.name, file)
    depths = {place: given[file] for place, file in files.items()}
    twins = Counter((place.parent, place.stem) for place in files)
    parts = {
        place: (*place.parent.parts[1:], place.name if twins[place.parent, place.stem] > 1 else place.stem)
        for place in files
    }
    while True:
        names = {place: "/".join(parts[place][-depth:]) for place, depth in depths.items()}
        uses = Counter(name for name, _ in {(names[place], parts[place]) for place in files})
        if not (clashing := [place for place in files if uses[names[place]] > 1]):
            return zip(names.values(), files.values(), strict=True)
        depths |= {place: depths[place] + 1 for place in clashing}


def process_recordings(
    recordings: Mapping[str, Item],
    work: Callable[[str, Item], Result],
    task: str,
    progress: Progress,
    *,
    failures: Mapping[str, AudioError] | None = None,
    finish: Callable[[str, Result], None] | None = None,
) -> Processed[Result]:
    """Call `work` with each name and recording on all cores or the cluster, and `finish` here with each result.

    `failures` are those already known, to be reported with the others.
    """
    processed: Processed[Result] = Processed({}, dict(failures or {}))
    for error in processed.failures.values():
        progress.note(f"Error: {error}")
    with closing(_attempts(list(recordings.items()), work)) as results:
        for done, (name, result) in enumerate(zip(recordings, results, strict=True), 1):
            if isinstance(result, AudioError):
                processed.failures[name] = result
                progress.note(f"Error: {result}")
            else:
                processed.results[name] = result
                if finish:
                    finish(name, result)
            progress.advance(task, done, len(recordings))
    return processed


def write_missing(
    found: Found,
    files: Mapping[str, Sequence[Path]],
    folder: OutputFolder,
    write: Callable[[str, Excerpts, Sequence[Path | None]], bool],
    task: str,
    progress: Progress,
) -> Processed[Path]:
    """Make those of each recording's `files` that the planned `folder` lacks.

    `write` gets a scratch path for each, or None for one that is there. It returns whether the speech is narrow-band
    for the model.
    """
    places = {name: [folder.scratch.get(path) for path in paths] for name, paths in files.items()}
    missing = {name: (found.recordings[name], places[name]) for name in files if any(places[name])}

    def finish(name: str, is_narrow: bool) -> None:
        for path in filter(folder.scratch.__contains__, files[name]):
            folder.commit(path, is_narrow)

    failures = process_recordings(
        missing, lambda name, job: write(name, *job), task, progress, failures=found.failures, finish=finish
    ).failures
    results = {name: paths[0] for name, paths in files.items() if name not in failures}
    caveats = narrowband_caveats({name: bool(folder.notes.get(path)) for name, path in results.items()})
    return Processed(results, failures, folder.kept, caveats)


def _attempts(
    named: list[tuple[str, Item]], work: Callable[[str, Item], Result]
) -> Generator[Result | AudioError, None, None]:
    is_many = len(named) >= _WORTH_PROCESSES
    size = min(_BATCH, math.ceil(len(named) / worker_count() / 4)) if is_many else 1
    batches = [named[first : first + size] for first in range(0, len(named), size)]
    local: Literal["processes", "threads"] = "processes" if is_many else "threads"
    for results in parallel_map(partial(_attempt_all, work), batches, local=local, portable=True):
        yield from results


def _attempt_all(work: Callable[[str, Item], Result], batch: list[tuple[str, Item]]) -> list[Result | AudioError]:
    return [_attempt(work, *named) for named in batch]


def _attempt(work: Callable[[str, Item], Result], name: str, item: Item) -> Result | AudioError:
    try:
        return work(name, item)
    except AudioError as error:
        return error.with_traceback(None)


def require_file(path: Path) -> Path:
    """A folder stands among the recordings only if none was found in it."""
    if path.is_dir():
        raise AudioError(f"{path}: there is no audio file in this folder")
    return path
