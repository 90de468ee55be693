import numpy as np
import pytest

from pipeline.base.phones import IGNORED, FrameLabels, PhoneSpans
from pipeline.decode.alignment import NO_WORD, Alignment
from pipeline.decode.boundaries import Placement, refined_starts, with_fillers_drawn_out
from tests.builders import spans

MANNERS = ["stop", "vowel", "nasal", "silence"]
STOP, VOWEL, NASAL, PAUSE = range(4)


@pytest.fixture(autouse=True)
def placement(monkeypatch):
    monkeypatch.setattr(
        "pipeline.decode.boundaries._IN_OWN_PHONES", Placement(0.5, 3, 0.2, -0.5, 0.7, -1, 1.2, -2, 0.4)
    )


@pytest.mark.parametrize(
    ("before", "after", "offset"),
    [
        (NASAL, VOWEL, -0.9),
        (VOWEL, NASAL, -0.1),
        (NASAL, STOP, -2.5),
        (STOP, VOWEL, 0.2),
        (PAUSE, VOWEL, 0.7),
        (STOP, PAUSE, -1.5),
        (VOWEL, IGNORED, -0.5),
    ],
)
def test_a_boundary_goes_to_the_spectral_change_and_then_by_its_kinds_offset(before, after, offset):
    frames = np.repeat([[0.0] * 40, [90.0] * 40], [22, 18], axis=0)
    starts = refined_starts(spans((0, 20, before), (20, 40, after)), frames, np.ones((40, 4)), MANNERS)
    assert starts.tolist() == pytest.approx([0, 22 + offset], abs=0.06)


def test_without_a_spectral_change_the_posteriors_decide():
    posteriors = np.eye(4)[np.repeat([NASAL, VOWEL], [17, 23])]
    starts = refined_starts(spans((0, 20, NASAL), (20, 40, VOWEL)), np.zeros((40, 40)), posteriors, MANNERS)
    assert starts[1] == pytest.approx(16.1, abs=0.01)


def test_boundaries_stay_in_order_and_within_the_frames():
    rng = np.random.default_rng(0)
    edges = np.append(0, np.cumsum(rng.integers(1, 5, 2000)))
    given = PhoneSpans(edges[:-1], edges[1:], rng.integers(IGNORED, 4, 2000))
    starts = refined_starts(given, rng.normal(size=(edges[-1], 40)), rng.random((edges[-1], 4)) ** 9, MANNERS)
    assert np.diff([*starts, edges[-1]]).min() >= 0.5


@pytest.mark.parametrize(
    ("is_filler", "levels", "end"),
    [(True, [-3, -5, -12], 90), (False, [-3, -5, -12], 20), (True, [-3, -11, -12], 20), (True, [-3, -3, -4], 20)],
)
def test_a_filler_takes_the_hum_after_it_but_no_background(is_filler, levels, end):
    given = spans((0, 20, NASAL), (20, 150, PAUSE))
    aligned = Alignment(FrameLabels(None, given), np.array([0, NO_WORD]), None, None, None)
    frames = np.repeat(levels, [20, 70, 60])[:, None] * np.ones(40)
    assert with_fillers_drawn_out(1.0 * given.start, aligned, np.array([is_filler]), frames, PAUSE).tolist() == [0, end]
