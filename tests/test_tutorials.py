"""Each tutorial is followed from an empty folder, with less speech and training than it shows."""

import re
import shlex

import pytest

from scripts.update_tutorials import PAGES, drawn_pictures, follow, in_shell
from tests.builders import TINY_OPTIONS

pytestmark = pytest.mark.usefixtures("_unrendered_plots")

LESS = {
    "synthesize": ["--voices=6", "--sentences=3"],
    "run": [*TINY_OPTIONS, "--epochs=10", "--set=realignments=1"],
    "compare": ["--tries=2", "--seeds=2", "--epochs=2"],
}


def shown_words(text):
    return set(re.findall(r"\b[a-z]{3,}\b", " ".join(re.findall(r"^```console\n(.*?)^```", text, re.M | re.S))))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_tutorial_prints_and_draws_what_it_shows(page, phonepipe, tmp_path, monkeypatch):
    def run(line):
        program, *arguments = shlex.split(line)
        if program != "phonepipe":
            return in_shell(line)
        status, out, err = phonepipe(*arguments, *LESS.get(arguments[0], ()))
        assert status == 0, f"{line}\n{err}"
        return err + out

    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    shown, printed = shown_words(text), shown_words(follow(text, run))
    assert len(shown - printed) < 0.15 * len(shown), "Run scripts/update_tutorials.py."
    ((link, drawn),) = drawn_pictures(text).items()
    assert drawn.read_bytes()[:4] == (page.parent / link).read_bytes()[:4] == b"\x89PNG"
