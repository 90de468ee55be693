import pytest

from pipeline.base.errors import FormatError
from pipeline.base.segments import Segment
from pipeline.formats import lab


@pytest.mark.parametrize(
    "text",
    [
        "0 5000000 sil\n5000000 10000000 a -3.2\n",
        "0.0 5000000.0 sil\n5000000.0 1e7 a\n",
        "#\n0.5 125 sil\n1.0 125 a\n",
        "signal x\nseparator ;\n#\n  0.5 -1 sil ; pause\n  1 -1 a\n",
        "0.5 125 sil\n1.0 125 a\n",
        "0 0.5 sil\n0.5 1 a\n",
        "0,000\t0,500\tsil\n\\\t100.0\t200.0\n0,500\t1,000\ta\n",
    ],
)
def test_each_kind_of_times(saved, text):
    assert lab.read(saved(text)) == [Segment(0, 0.5, "sil"), Segment(0.5, 1, "a")]


@pytest.mark.parametrize("text", ["She had it.", "4 7 1", "1990 1991 were dry", "one\n#\ntwo", ""])
def test_transcripts(saved, text):
    assert lab.read(saved(f"\ufeff{text}\n")) == text


@pytest.mark.parametrize("text", ["0 100000 a\n\noops\n", "0 0.5 a\n\noops\n", "#\n0.5 1 a\noops\n"])
def test_damaged_labels_are_not_taken_for_a_transcript(saved, text):
    with pytest.raises(FormatError, match=r"line 3: .*oops"):
        lab.read(saved(text))


def test_real_files(real_data):
    folder = real_data / "formats"
    assert lab.read(folder / "festival/key.lab")[1] == Segment(0.173428, 0.245849, "x")
    assert lab.read(folder / "mfa/lab/61-70968-0000.lab").startswith("HE BEGAN")
    phones, states = (lab.read(folder / f"hts-lab/arctic_a0009_{kind}.lab") for kind in ("phone", "state"))
    assert [phone.end_s for phone in phones] == [state.end_s for state in states[4::5]]
    assert states[0].label.endswith("[2]")
