"""Working through the recordings that a user names: files, folders to search, and manifests."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from pipeline import audio
from pipeline.api.output_folder import OutputFolder, key_of, narrowband_caveats, stamp
from pipeline.base.errors import AudioError, CorpusError, FormatError
from pipeline.base.files import Names, files_under
from pipeline.base.messages import Findings, Progress
from pipeline.base.parallel import parallel_map, reachable, worker_count
from pipeline.corpus.records import Recording, Utterance

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".scp", ".json", ".jsonl", ".gz")
_WORTH_PROCESSES = 1500
"""So many files may well be tiny, and their work then holds the GIL; processes need a second to start."""
_BATCH = 100
"""The model travels with each batch."""


@dataclass(frozen=True)
class Processed[Result]:
    """What a command made of each recording.

    Attributes:
        results: By name and in the order given, what came of the good recordings.
        failures: By name, why the others cannot be read.
        kept: The output files that the user has edited.
        caveats: What to know before trusting the results.
        text: The results as one document, from a command that was given no folder.
        lines: In place of all that, the lines for live speech. Taking one reads standard input until it is settled.
    """

    results: dict[str, Result]
    failures: dict[str, AudioError]
    kept: list[Path] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    text: str = ""
    lines: Iterable[str] = ()


class FoundRecordings(NamedTuple):
    """The utterances by their recording's name, why other items cannot be done, and all files that are read."""

    recordings: dict[str, list[Utterance]]
    failures: dict[str, AudioError]
    inputs: list[Path]


def find_recordings(
    paths: Iterable[Path], channel: int | None, progress: Progress, *, per_utterance: bool = False
) -> FoundRecordings:
    """Find what manifests list, and then every other recording. `channel` holds where a manifest names none.

    With `per_utterance`, each segment of a manifest counts as a recording, under its own name.
    """
    found, names = FoundRecordings({}, {}, []), Names()
    index = audio.channel_index(channel)
    depths: dict[Path, int] = {}
    for path in dict.fromkeys(paths):
        is_folder = path.is_dir()
        files = files_under(path) if is_folder else [path]
        manifests = [file for file in files if file.suffix.lower() in _MANIFEST_SUFFIXES]
        recordings = [file for file in files if file.suffix.lower() in audio.AUDIO_SUFFIXES] if is_folder else []
        listed = _listed(path, index, per_utterance, found.failures, bool(recordings), progress) if manifests else None
        if listed is None:
            recordings = recordings or [path]
        else:
            found.inputs.extend(() if is_folder else manifests)
            found.recordings.update({names.claim(name): utterances for name, utterances in listed})
            taken = {utterances[0].recording.path.resolve() for _, utterances in listed}
            recordings = [file for file in recordings if file.resolve() not in taken]
        for file in sorted(recordings):
            depths.setdefault(file, max(len(file.parts) - len(path.parts), 1))
    for wanted, file in _named(depths):
        name = names.claim(wanted)
        found.recordings[name] = [Utterance(name, Recording(name, reachable(file), channel=index))]
    found.inputs.extend(utterances[0].recording.path for utterances in found.recordings.values())
    return found


def key_of_speech(utterances: Sequence[Utterance], *settings: object) -> str:
    """Hash the utterances of one recording with the settings that an output is made with."""
    recording = utterances[0].recording
    spans = [(each.name, each.start_s, each.end_s, each.speaker) for each in utterances]
    return key_of(stamp(recording.path), recording.channel, spans, settings)


def _listed(
    path: Path,
    channel: int | None,
    per_utterance: bool,
    failures: dict[str, AudioError],
    has_audio: bool,
    progress: Progress,
) -> list[tuple[str, list[Utterance]]] | None:
    """Return the named contents of a Kaldi directory or a manifest; None for a plain folder. `channel` is from 0."""
    # One recording or a plain folder does without these imports.
    from pipeline.corpus.reading import list_utterances

    findings = Findings()
    try:
        listing = list_utterances(path, channel, findings, manifests_only=has_audio)
    except (CorpusError, FormatError) as error:
        if not has_audio:
            failures[str(path)] = AudioError(str(error))
            return []
        progress.note(f"{error}\nThe recordings in {path} are taken whole.")
        return None
    if listing is None:
        return None
    if per_utterance:
        listed = [(utterance.name, [utterance]) for utterances in listing.values() for utterance in utterances]
    else:
        listed = [(recording.name, utterances) for recording, utterances in listing.items()]
    for left_out in findings.left_out:
        failures[left_out.item] = AudioError(f"{left_out.item}: {left_out.reason}")
    if not (listed or findings.left_out or has_audio):
        failures[str(path)] = AudioError(f"{path}: lists no recordings")
    return listed


def _named(given: Mapping[Path, int]) -> Iterable[tuple[str, Path]]:
    """Name files by so many of the last parts of their paths, without the suffix, and by more where two clash."""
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


def process_recordings[Item, Result](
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
    found: FoundRecordings,
    files: Mapping[str, Sequence[Path]],
    folder: OutputFolder,
    write: Callable[[str, Sequence[Utterance], Sequence[Path | None]], bool],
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
    for line in folder.remarks() + caveats:
        progress.note(line)
    return Processed(results, failures, folder.kept, caveats)


def _attempts[Item, Result](
    named: list[tuple[str, Item]], work: Callable[[str, Item], Result]
) -> Generator[Result | AudioError]:
    is_many = len(named) >= _WORTH_PROCESSES
    size = min(_BATCH, math.ceil(len(named) / worker_count() / 4)) if is_many else 1
    batches = [named[first : first + size] for first in range(0, len(named), size)]
    local: Literal["processes", "threads"] = "processes" if is_many else "threads"
    for results in parallel_map(partial(_attempt_all, work), batches, local=local, portable=True):
        yield from results


def _attempt_all[Item, Result](
    work: Callable[[str, Item], Result], batch: list[tuple[str, Item]]
) -> list[Result | AudioError]:
    return [_attempt(work, *named) for named in batch]


def _attempt[Item, Result](work: Callable[[str, Item], Result], name: str, item: Item) -> Result | AudioError:
    try:
        return work(name, item)
    except AudioError as error:
        return error.with_traceback(None)


def require_file(path: Path) -> Path:
    """Refuse a folder, which stands among the recordings only if none was found in it."""
    if path.is_dir():
        raise AudioError(f"{path}: there is no audio file in this folder")
    return path
