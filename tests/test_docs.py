"""The examples of each page run in a folder with `hello.wav`, `interview.m4a`, `recordings/`, `corpus/`
and the word corpus `digits/`.

A page's Python blocks run in order and share their names. Every `phonepipe` line of its shell blocks is parsed, and
the cheap ones are run if their inputs are there. Studies get a dry run.
"""

import dataclasses
import re
import shlex
import shutil
from itertools import groupby
from pathlib import Path
from typing import get_args
from unittest.mock import patch

import av
import pytest
import soundfile
import typer.main

from pipeline.api.options import RecipeKeywords, WordKeywords
from pipeline.base.settings import parse_overrides
from pipeline.cli import app
from pipeline.datasets import synthetic
from pipeline.network.losses import LossName
from pipeline.optim import RULES
from pipeline.studies.study import PUBLISHED, Study
from pipeline.training.recipe import SETTINGS, ScheduleName, load_recipe
from pipeline.words.recipe import load_word_recipe

pytestmark = pytest.mark.usefixtures("_unrendered_plots")

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
CHEAP_COMMANDS = {"transcribe", "posteriors", "align", "export", "prepare"}
INPUT_PARAMETERS = {"audio", "corpus", "model", "labels", "lexicon", "symbol_map"}


def blocks(page, language):
    """Each block behind as many empty lines as give it the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(rf"^```(?:{language})\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


def command_lines(page):
    """The arguments of each `phonepipe` command, without pipes and redirections."""
    lines = [line for block in blocks(page, "sh|bash") for line in block.replace("\\\n", " ").splitlines()]
    for block in blocks(page, "console"):
        lines += re.findall(r"^\$ (.*)", block.replace("\\\n", " "), re.MULTILINE)
    commands = []
    for line in lines:
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        parts = (list(part) for _, part in groupby(words, lambda word: word in ("|", "&&", ";", ">")))
        commands += [arguments for program, *arguments in parts if program == "phonepipe"]
    return commands


def parsed(arguments):
    """The command's parameters. A usage error is raised."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        name, *arguments = arguments
        command = command.commands[name]
    return command.make_context(name, arguments).params


def has_inputs(parameters):
    given = (parameters[name] for name in INPUT_PARAMETERS & parameters.keys() if parameters[name])
    return all(Path(path).exists() for one in given for path in (one if isinstance(one, list | tuple) else [one]))


def pages_with(examples):
    return pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, tiny_digits):
    folder = tmp_path_factory.mktemp("docs")
    shutil.copytree(tiny_digits, folder / "digits")
    synthetic.generate(folder / "corpus", speakers=4, sentences_per_speaker=4)
    sentences = sorted((folder / "corpus").glob("*/*-001.wav"))
    shutil.copy(sentences[0], folder / "hello.wav")
    (folder / "recordings").mkdir()
    for speaker, sentence in zip(("anna", "ben"), sentences, strict=False):
        for suffix in (".wav", ".txt"):
            shutil.copy(sentence.with_suffix(suffix), folder / "recordings" / f"{speaker}_1{suffix}")

    samples, rate = soundfile.read(sentences[0], dtype="float32")
    frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
    frame.sample_rate = rate
    with av.open(folder / "interview.m4a", "w") as container:
        stream = container.add_stream("aac", rate=rate, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode()])
    return folder


@pytest.fixture
def _in_scratch(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "scratch"))


@pytest.mark.usefixtures("_in_scratch")
@pages_with(lambda page: blocks(page, "python"))
def test_python_examples_run(page):
    names = {"__name__": "__main__"}
    with patch.dict(RULES):  # An example may add an optimizer.
        for block in blocks(page, "python"):
            exec(compile(block, page, "exec"), names)


@pytest.mark.usefixtures("_in_scratch")
@pages_with(command_lines)
def test_commands_parse_and_the_cheap_ones_run(page, phonepipe):
    for arguments in command_lines(page):
        if "--help" in arguments or (has_inputs(parsed(arguments)) and arguments[0] in CHEAP_COMMANDS):
            status, _, err = phonepipe(*arguments)
            assert status == 0, f"phonepipe {shlex.join(arguments)}\n{err}"


@pytest.mark.usefixtures("_in_scratch")
def test_the_studies_pass_a_dry_run(phonepipe, tiny_store, monkeypatch):
    monkeypatch.setattr("pipeline.studies.runs._SECONDS", 0.001)
    page = DOCS / "studies.md"
    shutil.copytree(tiny_store.path, "store")
    (study,) = blocks(page, "toml")
    Path("my-study.toml").write_text(study, encoding="utf-8")
    for arguments in command_lines(page):
        status, out, err = phonepipe(*arguments, "--dry-run")
        assert status == 0, f"phonepipe {shlex.join(arguments)}\n{err}"
        assert "still to do" in out


def test_the_optimizers_examples_give_valid_recipes():
    for arguments in command_lines(DOCS / "optimizers.md"):
        parameters = parsed(arguments)
        load = load_word_recipe if arguments[0] == "words" else load_recipe
        shortcuts = RecipeKeywords.__annotations__.keys() - {"settings"} | WordKeywords.__annotations__.keys()
        given = {key: parameters[key] for key in shortcuts if parameters.get(key) is not None}
        load(parameters["recipe"], parse_overrides(parameters["settings"] or ()) | given)


RULE_SETTINGS = {field.name for rule in RULES.values() for field in dataclasses.fields(rule)}
REFERENCE = {
    "training.md": [*SETTINGS, *get_args(ScheduleName)],
    "optimizers.md": [*RULES, *RULE_SETTINGS, *get_args(LossName)],
    "studies.md": [*Study.model_fields, *PUBLISHED],
}


@pytest.mark.parametrize("page", REFERENCE)
def test_the_reference_leaves_no_name_out(page):
    named = re.findall(r"`([\w+-]+)[`=]", (DOCS / page).read_text(encoding="utf-8"))
    assert not set(REFERENCE[page]) - set(named)
