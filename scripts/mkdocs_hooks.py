"""The pages of the site that are no files in docs/: the references, made from the code, and pages kept elsewhere."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe
import typer.main
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import pipeline
from pipeline.cli import app

ROOT = Path(__file__).parents[1]
ELSEWHERE = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "data/README.md": "downloads.md"}
RESULTS = [
    "base.segments.Segment",
    "decode.boundaries.AlignedText",
    "api.align.AlignmentSummary",
    "api.recordings.Processed",
    "store.planning.Prepared",
    "api.run.FinishedRun",
    "scoring.results.Scores",
    "api.score.ModelComparison",
    "studies.results.StudyResults",
    "words.evaluation.WordScores",
]
ESTIMATORS = ["estimators.LogMel", "estimators.ContextDct", "estimators.MlpClassifier"]


class PlainDocstrings(griffe.Extension):
    """Marks examples as code, and gives each of the arguments that share a description its own."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = re.sub(r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", obj.docstring.value)
            obj.docstring.value = re.sub(
                r"(?m)^    (\w+(?:, \w+)+)(: .*)",
                lambda line: "\n".join(f"    {name}{line[2]}" for name in line[1].split(", ")),
                text,
            )


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {page: _moved(source) for source, page in ELSEWHERE.items()}
    pages["commands.md"] = "\n\n".join(_commands(typer.main.get_command(app), "phonepipe"))
    pages["api.md"] = "\n\n".join(_api())
    for page, content in pages.items():
        files.append(File.generated(config, page, content=content))
    return files


def _moved(source: str) -> str:
    """Return the text of a file of the checkout, with its links counted from docs/."""

    def relinked(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), link[1]))
        return f"]({ELSEWHERE.get(target, target.removeprefix('docs/'))}"

    return re.sub(r"\]\((?!\w+:)([^)#]+)", relinked, (ROOT / source).read_text(encoding="utf-8"))


def _commands(command: Any, name: str) -> Iterator[str]:
    """Yield a section with the `--help` of a command, and of each command below it."""
    context = command.context_class(command, info_name=name, terminal_width=88)
    yield f"## {name}" if " " in name else "# Commands"
    yield f"```text\n{command.get_help(context)}\n```"
    for word, below in getattr(command, "commands", {}).items():
        yield from _commands(below, f"{name} {word}")


def _api() -> Iterator[str]:
    """Yield the directives from which mkdocstrings documents all that `pipeline` exports, and what that returns."""
    exported = {name: f"{getattr(pipeline, name).__module__}.{name}" for name in pipeline.__all__}
    sections = {
        "Functions": [path for name, path in exported.items() if name.islower()],
        "Classes": [path for name, path in exported.items() if not name.islower()],
        "Results": [f"pipeline.{path}" for path in RESULTS],
        "scikit-learn estimators": [f"pipeline.{path}" for path in ESTIMATORS],
    }
    yield "# API\n\nImport the functions and classes from `pipeline`. [Python](python.md) shows them at work."
    for title, paths in sections.items():
        yield f"## {title}"
        yield from (f"::: {path}\n    options: {{heading_level: 3}}" for path in paths)
