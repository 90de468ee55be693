import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from pipeline.base.phones import Inventory
from pipeline.base.segments import Segment
from pipeline.report.example import likely_phones
from pipeline.report.page import ConfusionCell, confusion_matrix
from pipeline.report.phones import Example, write_report
from pipeline.scoring.protocols import choose
from pipeline.scoring.tally import Tally

SCRIPT, FORMULA = '"><script>', r"$\x$"
PHONES = (SCRIPT, FORMULA, "ʎ", "音", "unused", "sil")
HISTORY = [
    {"epoch": 0.5, "seconds": 4, "rate": 0.01, "train_loss": 2, "train_accuracy": 40},
    {
        "epoch": 1,
        "seconds": 8,
        "rate": 0,
        "train_loss": 1,
        "train_accuracy": 60,
        "dev_loss": 1.5,
        "dev_accuracy": 55,
    },
]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source = path.read_text(encoding="utf-8")
        self.tags, self.addresses, self.pieces = set(), [], []
        self.feed(self.source)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.pieces.append(data)

    def plot_labels(self):
        images = [base64.b64decode(address.partition(",")[2]) for address in self.addresses if "svg" in address]
        return [{text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")} for svg in images]


def scores_of(speakers, *, held_out=True, caveats=()):
    """Speaker number n, counting from 0, has 1 + n % 5 of 10 phones wrong."""
    tally = Tally(choose("default", Inventory(PHONES)))
    for number, speaker in enumerate(speakers):
        wrong = 1 + number % 5
        tally.add_phones(speaker, np.zeros(10, int), np.repeat([1, 0], [wrong, 10 - wrong]))
        tally.add_frames(speaker, np.full((10, 18), -np.log(18), np.float32), np.zeros(10, int))
    return tally.scores(held_out=held_out, caveats=caveats)


def plain_page(folder, scores):
    write_report(folder / "report.html", title="Plain", scores=scores, history=[], facts={}, example=None)
    return Page(folder / "report.html")


@pytest.fixture(scope="module")
def full_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    segments = [Segment(0.1 * number, 0.1 * (number + 1), phone) for number, phone in enumerate(PHONES)]
    late = Segment(5, 6, "after the end")
    posteriors = np.repeat(np.eye(6), 10, axis=0)
    example = Example(SCRIPT, 0.6, np.zeros((60, 40)), posteriors, PHONES, [*segments, late], segments)
    scores = scores_of(["easy", None, SCRIPT], caveats=[f"Mind {SCRIPT}"])
    write_report(path, title=SCRIPT, scores=scores, history=HISTORY, facts={SCRIPT: SCRIPT}, example=example)
    return Page(path)


def test_the_score_comes_with_its_interval_protocol_and_caveats(full_page):
    headline = full_page.text.partition("Example:")[0]
    assert "Held-out speakers Phone error rate 20.0 % 95% interval 1.0 to 66.2" in headline
    assert "Cross-entropy 2.890 nats per frame" in headline
    assert "6 substitutions, 0 deletions and 0 insertions in 30 reference phones" in headline
    assert "silence removed from both sides" in headline
    assert f"Mind {SCRIPT}" in headline


def test_speakers_come_hardest_first(full_page):
    assert re.search(rf"{SCRIPT} 30\.0 .* \(unknown\) 20\.0 .* easy 10\.0", full_page.text)


def test_names_stay_text_in_the_page_and_in_plots(full_page):
    example_labels, curve_labels = full_page.plot_labels()
    assert "script" not in full_page.tags
    assert f"{SCRIPT} → {FORMULA} 6 20.0" in full_page.text
    assert set(PHONES) <= example_labels
    assert "after the end" not in example_labels
    assert {"training", "dev", "Learning rate"} <= curve_labels


def test_the_page_fetches_nothing(full_page):
    assert all(address.startswith("data:") for address in full_page.addresses)
    assert not re.search(r"url\(|@import|https?:", full_page.source)


def test_one_speaker_that_was_trained_on(tmp_path):
    page = plain_page(tmp_path, scores_of(["only"], held_out=False))
    assert "Not a held-out score" in page.text
    assert "95% interval" not in page.text
    assert "img" not in page.tags


def test_every_one_of_500_speakers_is_listed(tmp_path):
    page = plain_page(tmp_path, scores_of([f"voice{number}" for number in range(500)]))
    assert len(set(re.findall(r"voice\d+", page.text))) == 500


def test_figures_that_could_not_be_measured_say_so(tmp_path):
    tally = Tally(choose("default", Inventory(PHONES)))
    tally.add_phones("silent", np.array([5]), np.array([2]))
    page = plain_page(tmp_path, tally.scores(held_out=True, caveats=[]))
    assert page.text.count("not measured") == 1
    assert "Cross-entropy" not in page.text
    assert "(inserted) → ʎ 1" in page.text


def test_the_matrix_holds_row_shares_for_the_phones_that_occur():
    scores = scores_of(["a", "b"])
    matrix = confusion_matrix(scores.confusions, [*scores.classes, None])
    assert list(matrix) == [SCRIPT, FORMULA, None]
    assert matrix[SCRIPT] == {
        SCRIPT: ConfusionCell(17, 0.85),
        FORMULA: ConfusionCell(3, 0.15),
        None: ConfusionCell(0, 0),
    }


def test_posteriorgram_rows_are_the_likely_phones_in_spoken_order():
    posteriors = np.full((3, 100), 0.001)
    posteriors[[0, 1, 2], [70, 5, 31]] = 0.5, 0.9, 0.7
    assert likely_phones(posteriors).tolist() == [70, 5, 31]
