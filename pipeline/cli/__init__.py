"""The command line. Commands import their work when they run, so that `--help` is instant."""

import sys

import typer

from pipeline.cli import align, demo, download, prepare, run, score, train, transcribe
from pipeline.errors import PhonepipeError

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
    download.download,
):
    app.command()(_command)


def main() -> None:
    try:
        app(prog_name="phonepipe")
    except PhonepipeError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
    except MemoryError:
        sys.exit("Error: out of memory. In training, use a smaller network or batch_size.")
