import pytest

from pipeline.errors import FormatError
from pipeline.formats import ctm, htk
from pipeline.segments import Segment


def test_names_scores_escapes_and_alternatives(saved):
    text = (
        '#!MLF!#\n"*/a.1.lab"\n0 5000000 \\312\\203 -12.5 SHE\n///\n0 1 other\n.\n\n'
        '#!MLF!#\n"/data/ana/b.rec"\n0 100000 "2"\n100000 200000 r\\\n.'
    )
    assert dict(htk.read_mlf(saved(text))) == {
        "a.1": [Segment(0, 0.5, "ʃ")],
        "/data/ana/b": [Segment(0, 0.01, "2"), Segment(0.01, 0.02, "r\\")],
    }


def test_states_take_the_name_of_their_model(saved):
    text = '#!MLF!#\n"a.rec"\n0 1 s2 -1.0 sil -3.0 <s>\n1 2 s4 -2.0\n2 3 s2 -1.0 aa -1.0\n.\n'
    assert [segment.label for segment in htk.read_mlf(saved(text))["a"]] == ["sil_s2", "sil_s4", "aa_s2"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('"a.lab"\n0 1 x\n1 y\n.\n', "line 7: expected 'start end label'"),
        ('"a.lab"\n0 1 x\n', "line 5: .*cut short"),
        ('"a.lab"\n0 1 x\n.\n"*/a.rec"\n0 1 y\n.\n', "line 8: a second entry"),
    ],
)
def test_bad_entry_spoils_only_itself(saved, entry, cause):
    entries = htk.read_mlf(saved(f'#!MLF!#\n"b.lab"\n0 10000000 z\n.\n{entry}'))
    assert entries["b"] == [Segment(0, 1, "z")]
    with pytest.raises(FormatError, match=cause):
        entries["a"]


@pytest.mark.parametrize(
    ("text", "cause"), [('#!MLF!#\n"*/a.lab"\nONE\nTWO\n.\n', "without times"), ("0 1 a", "starts with")]
)
def test_refusals(saved, text, cause):
    with pytest.raises(FormatError, match=cause):
        htk.read_mlf(saved(text))


def test_real_states_end_with_the_real_phones(real_data):
    states = htk.read_mlf(real_data / "librispeech/alignments/dev.mlf.gz")
    phones = ctm.read(real_data / "librispeech/alignments/dev.ctm.gz")
    assert set(states) == set(phones)
    assert all(states[name][-1].end_s == phones[name][-1].end_s for name in phones)
