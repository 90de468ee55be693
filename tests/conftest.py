import os
import socket
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import soundfile
from hypothesis import settings

from pipeline import prepare, train
from pipeline.cli import main
from pipeline.datasets import synthetic
from pipeline.model.model import Model
from tests.builders import tiny_recipe

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real speech that PHONEPIPE_DATA names."""
    if not os.environ.get("PHONEPIPE_DATA"):
        pytest.skip("PHONEPIPE_DATA is not set")
    return Path(os.environ["PHONEPIPE_DATA"])


@pytest.fixture(scope="session")
def bundled_model():
    return Model.load()


@pytest.fixture(scope="session")
def tiny_corpus(tmp_path_factory):
    """Six synthetic voices with TextGrids and transcripts. Shared, so copy it before changing it."""
    folder = tmp_path_factory.mktemp("tiny-corpus")
    synthetic.generate(folder, speakers=6, sentences_per_speaker=8)
    return folder


@pytest.fixture(scope="session")
def sentence(tiny_corpus):
    return min(tiny_corpus.rglob("*.wav"))


@pytest.fixture(scope="session")
def samples(sentence):
    return soundfile.read(sentence, dtype="float32")[0]


@pytest.fixture(scope="session")
def tiny_store(tiny_corpus, tmp_path_factory):
    return prepare(tiny_corpus, tmp_path_factory.mktemp("tiny") / "store").store


@pytest.fixture(scope="session")
def tiny_run(tiny_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny-run")
    train(tiny_store.path, folder, recipe=tiny_recipe(hidden=[96], epochs=5))
    return folder


@pytest.fixture(scope="session")
def tiny_model(tiny_run):
    return Model.load(tiny_run)


@pytest.fixture(scope="session")
def tiny_digits(tmp_path_factory):
    """Four synthetic voices, three takes of each Catalan digit."""
    folder = tmp_path_factory.mktemp("tiny-digits")
    synthetic.generate_digits(folder, speakers=4, takes=3)
    return folder


@pytest.fixture
def _unrendered_plots(monkeypatch):
    """Reports get empty pictures. Rendering them is half of a tiny run, so tests of other things go without."""
    from matplotlib.figure import Figure

    def save(figure, file, *, usual=Figure.savefig, **options):
        return file.write(b"<svg/>") if options.get("format") == "svg" else usual(figure, file, **options)

    monkeypatch.setattr(Figure, "savefig", save)


@pytest.fixture
def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def phonepipe(monkeypatch, capsys):
    """Runs a command in this process. An exception that would show as a traceback fails the test."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["phonepipe", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        code = stop.value.code
        return Result(1, out, err + code) if isinstance(code, str) else Result(code or 0, out, err)

    return run
