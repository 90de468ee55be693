"""Printing what each command returns. The options that only change what is printed are declared here."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.api.align import AlignmentSummary
from pipeline.api.compare import REPORT_FILE
from pipeline.api.run import FinishedRun
from pipeline.api.score import ModelComparison
from pipeline.api.words import RecognizedWords, WordsDemo
from pipeline.base.messages import counted, duration

if TYPE_CHECKING:
    from pipeline.api.recordings import Processed
    from pipeline.model.model import Model
    from pipeline.scoring.intervals import Interval
    from pipeline.scoring.results import Figures, Scores
    from pipeline.store.planning import Prepared
    from pipeline.studies.results import StudyResults
    from pipeline.studies.running import Forecast
    from pipeline.words.evaluation import WordScores
    from pipeline.words.model import ScoredWord

Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]

_RATES = {
    "phone_error_rate": ("Phone error rate", "{:.1f}%"),
    "phone_accuracy": ("Phone accuracy", "{:.1f}%"),
    "state_accuracy": ("State accuracy", "{:.1f}%"),
    "cross_entropy": ("Cross-entropy", "{:.3f}"),
}
_COMPARED = _RATES | {
    "phone_boundary_error_ms": ("Phone edge error (ms)", "{:.1f}"),
    "word_boundary_error_ms": ("Word edge error (ms)", "{:.1f}"),
}
_LITTLE_SPEECH_HOURS = 2
_HELD_OUT = {True: "Held-out speakers", False: "NOT held out", None: "Not known to be held out"}


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1) -> None:
    """Print a table with its figures to the right. Cells are plain text, and a log's lines are not folded."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for number, title in enumerate(header):
        table.add_column(Text(title), justify="left" if number < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def print_summary(result: "Prepared | AlignmentSummary") -> None:
    print("\n".join(result.summary()))


def print_processed(done: "Processed[Any]") -> None:
    print(done.text, end="")
    if done.lines:
        from pipeline.cli.terminal import ending_input_on_ctrl_c

        with ending_input_on_ctrl_c():
            for line in done.lines:
                print(line, end="", flush=True)
    if done.failures:
        raise typer.Exit(1)


def print_model_path(_model: object, output: str) -> None:
    from pipeline.formats.tensors import MODEL_FILE

    print(f"Model: {Path(output, MODEL_FILE)}")


def print_trained(model: "Model", output: str) -> None:
    """Print where the model is, and any advice on standard error. Under torchrun, only the leader does."""
    from pipeline.training.workers import is_under_torchrun

    if not is_under_torchrun() or os.environ["RANK"] == "0":
        print(_better_start(model), end="", file=sys.stderr)
        print_model_path(model, output)


def _better_start(model: "Model") -> str:
    """Say what would beat a model that has heard only a little English; for any other, nothing.

    A model's hours include those of the one that it was adapted from or taught by.
    """
    from pipeline.base.phones import ENGLISH

    hours = model.provenance.train.hours
    if model.inventory != ENGLISH or model.config.source or hours >= _LITTLE_SPEECH_HOURS:
        return ""
    return (
        f"\nThis model has heard only {duration(hours)} of English. On real speech, each of these should do better:\n"
        "  --from english                          adapts the bundled model to your speech\n"
        "  --encoder facebook/wav2vec2-base-960h   for run or prepare; slower, and needs the encoder extra\n"
    )


def print_export(file: Path) -> None:
    print(f"ONNX model: {file}")


def _list_corpora(name: str | None) -> str:
    from pipeline.datasets.download import CORPORA

    if name is not None:
        return name
    for known, corpus in CORPORA.items():
        print(f"{known:<30}{corpus.description} ({corpus.licence})")
    raise typer.Exit


def print_download(
    folder: Path,
    name: Annotated[
        str | None, typer.Argument(callback=_list_corpora, help="The corpus. Without it, the corpora are listed.")
    ] = None,
) -> None:
    from pipeline.datasets.download import CORPORA

    corpus = CORPORA[str(name)]
    print(f"{folder}: {corpus.description} ({corpus.licence})")


def print_synthesized(folder: Path, voices: int, sentences: int) -> None:
    print(f"{folder}: {counted(voices * sentences, 'recording')} of {counted(voices, 'synthetic voice')}.")


def print_run(run: FinishedRun, as_json: Json = False) -> None:
    from pipeline.model.model import Model

    _print_scores(run.scores, as_json)
    if not as_json:
        print(_better_start(Model.load(run.model)), end="")
        _print_run_files(run)


def _print_run_files(run: FinishedRun) -> None:
    print(f"\nModel:  {run.model}\nReport: {run.report}")


def print_demo(run: FinishedRun) -> None:
    _print_scores(run.scores, as_json=False)
    _print_run_files(run)
    print(
        "\nThese voices are synthetic (espeak-ng), so the scores say nothing about real speech. For that:\n"
        "  phonepipe download mini-librispeech\n"
        "  phonepipe run data/mini-librispeech -o my-run"
    )


def print_score(scores: "Scores | ModelComparison", model: str, against: str, as_json: Json = False) -> None:
    if isinstance(scores, ModelComparison):
        _print_comparison(scores, (model, against), as_json)
    else:
        _print_scores(scores, as_json)


def _print_scores(scores: "Scores", as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores.to_json(), indent=2))
        return
    rates = {rate: shown for rate, shown in _RATES.items() if scores.frames or rate == "phone_error_rate"}
    rows = [[row.speaker or "unknown", *(_figure(row, rate) for rate in rates)] for row in scores.speakers]
    print_table(["Speaker", *(title for title, _ in rates.values())], rows)
    _print_breakdowns(scores)
    print(f"\n{_HELD_OUT[scores.held_out]}")
    for rate, (title, form) in rates.items():
        interval = getattr(scores.intervals, rate)
        bounds = f"  (95% interval {form.format(interval.low)} to {form.format(interval.high)})" if interval else ""
        print(f"  {title:<17}{_figure(scores, rate):>6}{bounds}")
    print(
        f"  {counted(scores.substitutions, 'substitution')}, {counted(scores.deletions, 'deletion')} and "
        f"{counted(scores.insertions, 'insertion')} in {counted(scores.reference_phones, 'phone')}"
    )
    print(f"  {_unscored(scores)}")
    print(f"  Protocol {scores.protocol}: {scores.protocol_description}")
    for caveat in scores.caveats:
        print(f"  {caveat}")


def _print_breakdowns(scores: "Scores") -> None:
    """Print the accuracy of boundaries, and the errors by each column."""
    if scores.boundaries:
        print()
        rows = [
            [
                unit.capitalize(),
                *(f"{x:.1f}%" for x in found[:4]),
                f"{found.mean_error_ms:.1f} ms",
                f"{found.edges:,} of {edges:,}",
            ]
            for unit, (found, edges, *_) in scores.boundaries.items()
        ]
        print_table(["Boundaries", "Within 10 ms", "20 ms", "25 ms", "50 ms", "Mean error", "Paired edges"], rows)
    for column, (groups, differences) in scores.by.items():
        print()
        rows = [
            [value or "unknown", f"{rate:.1f}%", _bounds(interval, "{:.1f}%"), *(f"{count:,}" for count in counts)]
            for value, rate, interval, *counts in groups
        ]
        print_table([column, "Phone error rate", "95% interval", "Speakers", "Utterances", "Phones"], rows)
        for first, second, difference, interval, verdict in differences:
            bounds = f" (95% interval {_bounds(interval, '{:+.1f}')})" if interval else ""
            print(f"  {second} less {first}: {difference:+.1f}{bounds}, {verdict}")


def _bounds(interval: "Interval | None", form: str) -> str:
    return " to ".join(map(form.format, interval or ()))


def _print_comparison(comparison: ModelComparison, names: tuple[str, str], as_json: bool) -> None:
    first, second, differences = comparison
    if as_json:
        shown = {rate: difference.to_json() for rate, difference in differences.items()}
        print(json.dumps(first.to_json() | {"against": second.to_json(), "differences": shown}, indent=2))
        return
    rows = []
    for rate, (one, two, difference, interval, verdict) in differences.items():
        title, form = _COMPARED[rate]
        signed = form.replace(":", ":+").removesuffix("%")
        figures = form.format(one), form.format(two), signed.format(difference)
        rows.append([title, verdict, *figures, _bounds(interval, signed)])
    print_table(["", "Verdict", *names, "Difference", "95% interval"], rows, text_columns=2)
    speakers = counted(len(first.speakers), "speaker")
    print(f"\nPaired over {speakers}. Protocol {first.protocol}: {first.protocol_description}")
    print(_unscored(first))
    for name, scores in zip(names, (first, second), strict=True):
        state = _HELD_OUT[scores.held_out].replace("Held", "held").replace("Not", "not")
        print("\n  ".join([f"\n{name}: {state}", *scores.caveats]))
        _print_breakdowns(scores)


def _unscored(scores: "Scores") -> str:
    return f"Not scored: {scores.unscored_share:.1f}% of the speech ({scores.unscored_description})"


def _figure(figures: "Figures", rate: str) -> str:
    value = getattr(figures, rate)
    return "none" if value is None else _RATES[rate][1].format(value)


def _list_studies(is_wanted: bool) -> None:
    if is_wanted:
        from pipeline.studies.study import PUBLISHED, load_study

        print_table(["Study", "Title"], [[name, load_study(name).title] for name in PUBLISHED], text_columns=2)
        raise typer.Exit


def print_study(
    done: "StudyResults | Forecast",
    output: str,
    as_json: Json = False,
    _list: Annotated[bool, typer.Option("--list", callback=_list_studies, help="List the published studies.")] = False,
) -> None:
    from pipeline.cli.terminal import clock
    from pipeline.studies.results import cell_table, notes, pair_table
    from pipeline.studies.running import Forecast

    if as_json:
        print(json.dumps(done._asdict() if isinstance(done, Forecast) else done.to_json(), indent=2))
    elif isinstance(done, Forecast):
        print(
            f"{done.runs:,} runs, with {done.runs_left:,} still to do: about {clock(done.seconds)} "
            f"with {done.workers} at a time, or less where runs stop early."
        )
    else:
        print("\n".join(filter(None, (done.title, done.claim and f"Claim: {done.claim}"))))
        for table in (cell_table(done), pair_table(done)):
            if table.rows:
                print()
                print_table(table.header, table.rows, text_columns=table.text_columns)
        print("", *notes(done), f"\nReport: {Path(output, REPORT_FILE)}", sep="\n")


def print_word_scores(scores: "WordScores", as_json: Json = False) -> None:
    if as_json:
        print(json.dumps(scores.to_json(), indent=2))
        return
    rows = [[row.speaker or "unknown", f"{row.error_rate:.1f}%", f"{row.clips:,}"] for row in scores.speakers]
    print_table(["Speaker", "Word error", "Clips"], rows)
    print("\nHeld-out speakers" if scores.held_out else "\nNOT held out")
    print(f"  Word error {_word_error(scores)}: {scores.errors:,} of {scores.clips:,} clips")
    print(f"  Method: {scores.method}\n  Protocol {scores.protocol}: {scores.protocol_description}")
    for caveat in scores.caveats:
        print(f"  {caveat}")


def print_words(done: RecognizedWords, as_json: Json = False) -> None:
    if as_json:
        rows = [
            {"file": str(file), **_scored_word(heard), "runners_up": [*map(_scored_word, heard.runners_up)]}
            for file, heard in done.words
        ]
        print(json.dumps(rows, indent=2))
    else:
        for file, heard in done.words:
            word = heard.word if heard.is_known else f"not one of my words (nearest: {heard.word})"
            print(f"{file}\t{word}\t{heard.confidence if heard.is_known else min(heard.confidence, 0.49):.2f}")
    if done.failures:
        raise typer.Exit(1)


def _scored_word(heard: "ScoredWord") -> dict[str, object]:
    """The confidence is rounded down, so that it stays on its side of 0.5."""
    return {"word": heard.word, "confidence": int(heard.confidence * 10_000) / 10_000}


def print_words_demo(done: WordsDemo) -> None:
    print("LPC and KL, leaving out one speaker at a time, each method at its default rate:")
    rows = [[name, str(len(scores.curves["test"])), _word_error(scores)] for name, scores in done.scores.items()]
    print_table(["Method", "Epochs", "Word error"], rows)
    print(
        "\nThese voices are synthetic (espeak-ng), so the errors say nothing about real speech.\n"
        f"Corpus: {done.corpus}\nReport: {done.report}\nModel:  {done.model}\n\n"
        "The model uses the phone model as its front end, to carry over to real speakers. Record a digit and run:\n"
        f"  phonepipe words recognize digit.wav --model {done.model.parent}"
    )


def _word_error(scores: "WordScores") -> str:
    bounds = f" (95% interval {scores.interval.low:.1f}% to {scores.interval.high:.1f}%)" if scores.interval else ""
    return f"{scores.error_rate:.1f}%{bounds}"
