"""The command line, which is built from the signatures in `api`: it parses, calls the function and prints."""

import atexit
import gc
import inspect
import io
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from inspect import Parameter
from os import PathLike
from types import UnionType
from typing import Annotated, Any, ForwardRef, Union, get_args, get_origin

import typer

from pipeline.api import align, compare, export, posteriors, prepare, run, score, train, transcribe, words
from pipeline.api.options import Argument, Option
from pipeline.base.errors import PhonepipeError
from pipeline.cli import printing

app = typer.Typer(
    help="Find the phones in speech and their times, train phone models, and score them on held-out speakers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_words_app = typer.Typer(help="Recognize isolated words.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(_words_app, name="words")


def _add_command(
    group: typer.Typer, name: str, work: Callable[..., Any], show: Callable[..., None], *, resumes: bool = False
) -> None:
    """Make a command of a function of the API.

    Args:
        group: Where the command goes.
        name: The command's name.
        work: The function. Its annotated parameters are the options, and its docstring's first line is the help.
        show: Prints the result. Its further parameters get the arguments of the same names, and those with a Typer
            annotation are options of the command too.
        resumes: Whether the same command carries on after an interruption.
    """
    takes = inspect.signature(work).parameters
    declared = {parameter.name: (parameter, option) for parameter, option in _options_among(takes.values())}
    _, *for_show = inspect.signature(show).parameters.values()
    parameters = {key: _for_typer(*each) for key, each in declared.items()}
    parameters |= {each.name: each for each in for_show if get_origin(each.annotation) is Annotated}

    def command(**typed: Any) -> None:
        from pipeline.cli.terminal import shown

        given = {key: option.parse(typed[key]) for key, (_, option) in declared.items() if _is_given(typed[key])}
        with shown(resumable=resumes and "output" in given) as progress:
            result = work(**given, **{"progress": progress} if "progress" in takes else {})
        show(result, **{each.name: typed[each.name] for each in for_show})

    listed = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters.values()]
    command.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in listed}
    group.command(name, help=(work.__doc__ or "").partition("\n")[0])(command)


def _options_among(parameters: Iterable[Parameter]) -> Iterator[tuple[Parameter, Option]]:
    """Yield the parameters that are options, with the keys of the groups that `**keywords` names."""
    for parameter in parameters:
        hint = parameter.annotation
        if parameter.kind is Parameter.VAR_KEYWORD:
            groups = hint.__metadata__ if get_origin(hint) is Annotated else get_args(hint)
            yield from _options_among(
                Parameter(key, Parameter.KEYWORD_ONLY, default=None, annotation=each)
                for group in groups
                for key, each in group.__annotations__.items()
            )
        elif get_origin(hint) is Annotated:
            yield parameter, hint.__metadata__[0]


def _for_typer(parameter: Parameter, option: Option) -> Parameter:
    """Restate a parameter with the type and the annotation that Typer needs. Paths stay text, as they were typed."""
    hint, default = get_args(parameter.annotation)[0], parameter.default
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    origins: set[object] = set(map(get_origin, members))
    kind: Any = str if isinstance(members[0], ForwardRef) else members[0]
    if origins & {Iterable, Sequence, Mapping}:
        kind, default = list[str], default or None
    if isinstance(option, Argument):
        marker = typer.Argument(help=option.help, metavar=option.metavar)
    else:
        flags = option.flags or [f"--{parameter.name.replace('_', '-')}"]
        marker = typer.Option(
            *flags, help=option.help, metavar=option.metavar or ("PATH" if PathLike in origins else None)
        )
    return parameter.replace(annotation=Annotated[kind, marker], default=False if kind is bool else default)


def _is_given(value: object) -> bool:
    return value is not None and value is not False and value != []


_add_command(app, "demo", run.demo, printing.print_demo, resumes=True)
_add_command(app, "run", run.run, printing.print_run, resumes=True)
_add_command(app, "prepare", prepare.prepare, printing.print_summary)
_add_command(app, "train", train.train, printing.print_trained, resumes=True)
_add_command(app, "score", score.score, printing.print_score)
_add_command(app, "transcribe", transcribe.transcribe, printing.print_processed, resumes=True)
_add_command(app, "align", align.align, printing.print_summary, resumes=True)
_add_command(app, "posteriors", posteriors.posteriors, printing.print_processed, resumes=True)
_add_command(app, "features", posteriors.write_features, printing.print_processed, resumes=True)
_add_command(app, "compare", compare.compare, printing.print_study, resumes=True)
_add_command(app, "export", export.export_onnx, printing.print_export)
_add_command(app, "download", prepare.download, printing.print_download)
_add_command(app, "synthesize", prepare.synthesize, printing.print_synthesized)
_add_command(_words_app, "evaluate", words.evaluate_words, printing.print_word_scores)
_add_command(_words_app, "train", words.train_words, printing.print_model_path)
_add_command(_words_app, "recognize", words.recognize_words, printing.print_words)
_add_command(_words_app, "demo", words.demo_words, printing.print_words_demo)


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
    """Collect garbage seldom. Searching the libraries' objects, on import and exit, is much of a short command."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _set_up_stdout() -> None:
    """Write redirected results as UTF-8, like our files, and let a terminal show escapes for letters that it lacks.

    Line buffering makes a closed pipe show inside the command, where Typer ends quietly, and not at exit.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", line_buffering=True)


def main() -> None:
    """Run the command in `sys.argv`, and turn an error that users can mend into a message."""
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
