import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from pipeline.cli import options
from pipeline.cli.transcribe import Audio

if TYPE_CHECKING:
    from pipeline.words.evaluation import WordScores

app = Typer(help="Recognize isolated words.", no_args_is_help=True, rich_markup_mode=None)

Corpus = Annotated[Path, Argument(help="Files named <word>_<speaker>_<take>, a folder per word, or a manifest.")]
RecipeName = Annotated[str | None, Option(help="lpc, posteriors, paper or a TOML file. [default: the front end's]")]


@app.command()
def evaluate(
    corpus: Corpus,
    model: Annotated[Path | None, Option("--model", "-m", help="Score this word model, and train none.")] = None,
    speaker_dependent: options.SpeakerDependent = False,
    dtw: Annotated[bool, Option("--dtw", help="Match templates by DTW in place of the network.")] = False,
    front_end: options.FrontEnd = None,
    phone_model: options.PhoneModel = None,
    recipe: RecipeName = None,
    optimizer: options.Optimizer = None,
    rate: options.Rate = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    layout: options.WordLayout = "auto",
    speakers: options.Speakers = None,
    channel: options.Channel = None,
    strict: options.Strict = False,
    as_json: options.Json = False,
    report: options.Report = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure word errors, leaving out one speaker at a time."""
    changes = options.overrides(locals())
    from pipeline.api.word_commands import evaluate_words, require_no_training
    from pipeline.base.parallel import cluster
    from pipeline.cli.terminal import shown
    from pipeline.words.corpus import WordOptions
    from pipeline.words.model import WordClassifier
    from pipeline.words.recipe import load_word_recipe

    if model:
        require_no_training(changes, recipe, phone_model, dtw, speaker_dependent)
    method = WordClassifier.load(model) if model else load_word_recipe(recipe, changes)
    with cluster(scheduler), shown() as progress:
        scores = evaluate_words(
            corpus,
            WordOptions(layout, speakers, channel, strict),
            method,
            phone_model=phone_model,
            speaker_dependent=speaker_dependent,
            dtw=dtw,
            report=report,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print(json.dumps(scores.to_json(), indent=2))
    else:
        _print_scores(scores)


@app.command()
def train(
    corpus: Corpus,
    output: options.Output,
    front_end: options.FrontEnd = None,
    phone_model: options.PhoneModel = None,
    recipe: RecipeName = None,
    optimizer: options.Optimizer = None,
    rate: options.Rate = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    layout: options.WordLayout = "auto",
    speakers: options.Speakers = None,
    channel: options.Channel = None,
    strict: options.Strict = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a word model."""
    changes = options.overrides(locals())
    from pipeline.api.word_commands import train_words
    from pipeline.cli.terminal import shown
    from pipeline.formats.tensors import MODEL_FILE
    from pipeline.words.corpus import WordOptions
    from pipeline.words.recipe import load_word_recipe

    reading, chosen = WordOptions(layout, speakers, channel, strict), load_word_recipe(recipe, changes)
    with shown() as progress:
        train_words(corpus, output, reading, chosen, phone_model=phone_model, overwrite=overwrite, progress=progress)
    print(f"Model: {output / MODEL_FILE}")


@app.command()
def recognize(
    audio: Audio,
    model: Annotated[Path, Option("--model", "-m", help="A word model, or the folder that holds it.")],
    channel: options.Channel = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """Name the word in each recording, with a confidence."""
    from pipeline.api.word_commands import recognize_words
    from pipeline.cli.terminal import shown
    from pipeline.words.model import WordClassifier

    with shown() as progress:
        words, failures = recognize_words(WordClassifier.load(model), audio, channel=channel, progress=progress)
    if as_json:
        rows = [{"file": str(file), "word": word, "confidence": round(sure, 4)} for file, (word, sure) in words]
        print(json.dumps(rows, indent=2))
    else:
        print("".join(f"{file}\t{word}\t{confidence:.2f}\n" for file, (word, confidence) in words), end="")
    if failures:
        raise Exit(1)


@app.command()
def demo(output: options.Output = Path("words-demo-output"), overwrite: options.Overwrite = False) -> None:
    """Run the 1991 experiment on synthetic Catalan digits; needs no data."""
    from pipeline.api.word_commands import words_demo
    from pipeline.cli.terminal import print_table, shown

    with shown() as progress:
        done = words_demo(output, overwrite=overwrite, progress=progress)
    print("LPC and KL, leaving out one speaker at a time, each method at its default rate:")
    rows = [[name, str(len(scores.curves["test"])), _error(scores)] for name, scores in done.scores.items()]
    print_table(["Method", "Epochs", "Word error"], rows)
    print(
        "\nThese voices are synthetic (espeak-ng), so the errors say nothing about real speech.\n"
        f"Corpus: {done.corpus}\nReport: {done.report}\nModel:  {done.model}\n\n"
        "The model uses the phone model as its front end, to carry over to real speakers. Record a digit and run:\n"
        f"  phonepipe words recognize digit.wav --model {output}"
    )


def _error(scores: "WordScores") -> str:
    bounds = f" (95% interval {scores.interval.low:.1f}% to {scores.interval.high:.1f}%)" if scores.interval else ""
    return f"{scores.error_rate:.1f}%{bounds}"


def _print_scores(scores: "WordScores") -> None:
    from pipeline.cli.terminal import print_table

    rows = [[row.speaker or "unknown", f"{row.error_rate:.1f}%", f"{row.clips:,}"] for row in scores.speakers]
    print_table(["Speaker", "Word error", "Clips"], rows)
    print("\nHeld-out speakers" if scores.held_out else "\nNOT held out")
    print(f"  Word error {_error(scores)}: {scores.errors:,} of {scores.clips:,} clips")
    print(f"  Method: {scores.method}\n  Protocol {scores.protocol}: {scores.protocol_description}")
    for caveat in scores.caveats:
        print(f"  {caveat}")
