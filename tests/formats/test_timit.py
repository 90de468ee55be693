import pytest

from pipeline.base.errors import FormatError
from pipeline.base.segments import Segment
from pipeline.formats import lab


def test_times_follow_the_sample_rate(saved):
    assert lab.read_times(saved("0 4000 h#\n4000 8000 sh\n"), 8000) == [
        Segment(0, 0.5, "h#"),
        Segment(0.5, 1, "sh"),
    ]


def test_seconds_are_refused(saved):
    with pytest.raises(FormatError, match="line 1: expected 'first_sample"):
        lab.read_times(saved("0.0 0.5 h#"), 16000)


def test_only_sample_numbers_are_stripped():
    assert lab.strip_sample_numbers("0 46797 She had 2 suits.") == "She had 2 suits."
    for spoken in ("0 4 7 1", "1990 1991 were dry"):
        assert lab.strip_sample_numbers(spoken) == spoken
