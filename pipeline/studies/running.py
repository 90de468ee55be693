"""Running a study: its rate searches, the runs that they lack, their time and their results."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from pipeline.base.arrays import HOST, Device
from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.messages import Progress, counted
from pipeline.base.parallel import parallel_map, worker_count
from pipeline.corpus import summary
from pipeline.store.store import read_header
from pipeline.studies.results import CellResult, StudyResults, cell_result, pairs_of_interest
from pipeline.studies.runs import Outcome, Packed, RateSearch, SearchState, StudyFolder, run_packed
from pipeline.studies.study import MAX_SEEDS, Cell, Study, describe
from pipeline.studies.tasks import PHONE_ERRORS, PhoneTask, ToyTask, WordTask
from pipeline.words.corpus import WordOptions, read_word_corpus
from pipeline.words.front_ends import front_end_of

_SEED_CAVEAT = (
    "This study was begun by an earlier phonepipe, in which the reported seeds also chose the rates. That flatters "
    "the arms that searched. A study in a new folder keeps them apart."
)
_LONGEST_USUAL_WORD_S = 2
_USUAL_ARMS = {"phones": ("sgd", "mn-sgd", "adamw", "soap"), "words": ("nbp", "momentum", "adamw", "soap")}


@dataclass(frozen=True)
class StudyData:
    """A store, perhaps with others for `dev` and `test`, or a word corpus. Toy problems need neither."""

    path: Path | None
    dev: Path | None = None
    test: Path | None = None
    words: WordOptions = WordOptions()  # noqa: RUF009
    phone_model: str | Path | None = None
    device: Device = HOST


class Forecast(NamedTuple):
    """The size of a study. `seconds` is for the runs left, `workers` at a time, if none stops early."""

    runs: int
    runs_left: int
    seconds: float
    workers: int


def forecast(searches: Sequence[RateSearch], folder: StudyFolder, progress: Progress) -> Forecast:
    """Time a few steps of each kind of run. Nothing is written."""
    left = [search.state(folder).runs_left for search in searches]
    paces: dict[tuple[str, int], float] = {}
    seconds = longest = 0.0
    for done, (search, count) in enumerate(zip(searches, left, strict=True), 1):
        settings = repr({key: value for key, value in search.cell.settings.items() if key != "rate"})
        tries = max(count - search.study.seeds, 0) if search.study.search_hours else 0
        for seed, runs in ((0, count - tries), (search.choosing_seed, tries)):
            if runs:
                if (kind := (settings, seed)) not in paces:
                    paces[kind] = search.job({}, seed).pace()
                seconds, longest = seconds + runs * paces[kind], max(longest, paces[kind])
        progress.advance("Timing a few steps", done, len(searches))
    workers = 1 if _is_on_device(searches) else worker_count()
    return Forecast(sum(search.run_count for search in searches), sum(left), max(seconds / workers, longest), workers)


def gather_results(study: Study, searches: Sequence[RateSearch], folder: StudyFolder) -> StudyResults:
    """Sum up the finished runs in `folder`."""
    cells, decoded, trials = [], [], {}
    for _, group in groupby(searches, lambda search: search.cell):
        parts = list(group)
        states = [search.state(folder) for search in parts]
        cells.append(cell_result(parts[0], states))
        trials[cells[-1].name] = states[0].trials
        if study.measure == "both" and isinstance(parts[0].task, PhoneTask):
            decoded.append(_by_phone_errors(parts[0], states[0]))
            trials[decoded[-1].name] = states[0].trials
    cells += decoded
    tasks = list(dict.fromkeys(search.task for search in searches))
    caveats = [caveat for task in tasks for caveat in task.caveats]
    if folder.choosing_seed < study.seeds and any(
        search.tries > 1 or "rate" in search.cell.of_condition for search in searches
    ):
        caveats.append(_SEED_CAVEAT)
    data = " ".join(task.description for task in tasks)
    return StudyResults(study.title, study.claim, data, caveats, study.seeds, cells, pairs_of_interest(cells, trials))


def _by_phone_errors(search: RateSearch, state: SearchState) -> CellResult:
    """A cell's phone error rates, as a condition of their own."""
    cell = cell_result(search, [state._replace(outcomes=[each.decoded or Outcome() for each in state.outcomes])])
    condition = cell.of_condition | {"measure": "phone errors"}
    return replace(cell, measure=PHONE_ERRORS, of_condition=condition, condition=describe(condition))


def plan_searches(
    data: StudyData, study: Study, folder: StudyFolder, scale_width: float, progress: Progress
) -> list[RateSearch]:
    """Read the data, check every setting, and return a rate search for each part of each cell."""
    toys = ToyTask(study, folder.defaults)
    task = toys if all(map(_is_toy, study.cells())) else _corpus_task(data, study, folder, progress)
    if data.device != HOST and not isinstance(task, PhoneTask):
        raise SettingError("--device is for a phone store. Words and toy problems train small networks, one per core.")
    if study.measure and task is toys:
        raise SettingError("--measure is for a store. Toy problems are measured in epochs.")
    if len(study.cells()) == 1 and not study.arms and "optimizer" not in study.settings:
        usual = _USUAL_ARMS["phones" if isinstance(task, PhoneTask) else "words"]
        study = study.changed(arms={name: {"optimizer": name} for name in usual})
    if scale_width != 1:
        study = study.narrowed(scale_width, task.recipe({}).model_dump())
    searches = []
    for cell in study.cells():
        own = toys if _is_toy(cell) else task
        searches += [RateSearch(study, cell, own, part, folder.choosing_seed) for part in range(own.parts)]
        for changes in cell.grid or [{}]:  # A bad setting must show before any run does.
            searches[-1].job(changes)
    progress.note(" ".join([task.description, *task.caveats]))
    return searches


def _is_toy(cell: Cell) -> bool:
    return bool(cell.settings.get("task", "corpus") != "corpus")


def _is_on_device(searches: Sequence[RateSearch]) -> bool:
    return any(isinstance(search.task, PhoneTask) and search.task.device != HOST for search in searches)


def _corpus_task(data: StudyData, study: Study, folder: StudyFolder, progress: Progress) -> PhoneTask | WordTask:
    if data.path is None:
        raise SettingError("Name a store or a word corpus to compare on.")
    if not data.path.exists():
        raise CorpusError(f"{data.path}: no such file or folder")
    if read_header(data.path / "store"):
        raise SettingError(f"{data.path} is a run. Name its store: {data.path / 'store'}")
    if read_header(data.path):
        if study.corpus == "words":
            raise SettingError(f"This study is for a corpus of isolated words, and {data.path} is a phone store.")
        for_words = {
            "--speaker-dependent": study.speaker_dependent,
            "--phone-model": data.phone_model,
            "--speakers": data.words.speakers,
            "--layout": data.words.layout != "auto",
        }
        if given := [name for name, is_given in for_words.items() if is_given]:
            raise SettingError(f"{given[0]} is for a corpus of words, and {data.path} is a phone store.")
        return PhoneTask(data.path, data.dev, data.test, study, folder.defaults, data.device)
    needs = {
        "this study": study.corpus == "phones",
        "--dev": data.dev,
        "--test": data.test,
        "--hours": study.hours,
        "search_hours": study.search_hours,
        "--measure": study.measure,
    }
    if needing := [name for name, is_given in needs.items() if is_given]:
        raise SettingError(
            f"{data.path} is not a store, which {needing[0]} needs. Make one with: phonepipe prepare CORPUS -o STORE"
        )
    try:
        corpus = read_word_corpus(data.path, data.words, progress)
    except CorpusError as error:
        raise CorpusError(f"{error}\nTo compare on phones, first make a store with phonepipe prepare.") from None
    seconds = statistics.median(clip.end_s - clip.start_s for clip in corpus.clips)
    if seconds > _LONGEST_USUAL_WORD_S and study.corpus != "words" and "front_end" not in study.settings:
        raise CorpusError(
            f"{data.path}: recordings of about {seconds:.1f} s seem to be sentences, so first make a store with "
            "phonepipe prepare. If each holds one word, add --front-end lpc."
        )
    task = WordTask(corpus, study, folder, partial(front_end_of, phone_model=data.phone_model), progress)
    if not data.phone_model:
        task.keep_version_1_runs()
    progress.note("\n".join(summary.describe_findings(corpus.findings, None)))
    return task


def run_missing(searches: Sequence[RateSearch], folder: StudyFolder, progress: Progress) -> None:
    """Make the runs that `folder` lacks, on all cores or the cluster, or one after the other on a device."""
    for task in {search.task for search in searches}:
        if isinstance(task, PhoneTask):
            task.label(folder, progress)
    total = sum(search.run_count for search in searches)
    states = [search.state(folder) for search in searches]
    progress.note(f"{counted(total, 'run')}, with {sum(each.runs_left for each in states):,} still to do.")
    while jobs := list({job.key: job for state in states for job in state.missing}.values()):
        done = total - sum(state.runs_left for state in states)
        progress.advance("Runs", done, total)
        jobs.sort(key=lambda job: job.recipe.seed % MAX_SEEDS)  # A study that is cut short then has whole seeds.
        numbered = [(number, job.packed()) for number, job in enumerate(jobs)]
        for number, outcome in (
            map(_run_numbered, numbered)
            if _is_on_device(searches)
            else parallel_map(_run_numbered, numbered, local="processes", portable=True, in_order=False)
        ):
            folder.keep(jobs[number], outcome)
            done += 1
            progress.advance("Runs", done, total)
        states = [search.state(folder) for search in searches]
    progress.advance("Runs", total, total)


def _run_numbered(numbered: tuple[int, Packed]) -> tuple[int, Outcome]:
    return numbered[0], run_packed(numbered[1])
