"""The command line. Commands import their work when they run, so that `--help` is instant."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from pipeline.base.errors import PhonepipeError
from pipeline.cli import (
    align,
    compare,
    demo,
    download,
    export,
    posteriors,
    prepare,
    run,
    score,
    train,
    transcribe,
    words,
)

app = typer.Typer(
    help="Prepare speech corpora, train a phoneme classifier and score held-out speakers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (
    demo.demo,
    run.run,
    prepare.prepare,
    train.train,
    score.score,
    transcribe.transcribe,
    align.align,
    posteriors.posteriors,
    compare.compare,
    export.export,
    download.download,
):
    app.command()(_command)
app.add_typer(words.app, name="words")


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"phonepipe {version('phonepipe')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def _spare_the_collector() -> None:
    """Searching the libraries' objects for cycles, on import and again on exit, is much of a short command."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _set_up_stdout() -> None:
    """Redirected results are UTF-8 like our files, and a terminal shows escapes for the letters that it lacks.

    Line buffering makes a closed pipe show inside the command, where Typer ends quietly, and not at exit.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", line_buffering=True)


def main() -> None:
    _spare_the_collector()
    _set_up_stdout()
    try:
        app(prog_name="phonepipe")
    except PhonepipeError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
    except MemoryError:
        sys.exit("Error: out of memory. In training, use a smaller network or batch_size.")
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # PyTorch's, which need not be installed.
            raise
        sys.exit("Error: the GPU is out of memory. It has to hold the stores, the network and a batch.")
