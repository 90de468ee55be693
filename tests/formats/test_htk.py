import pytest

from pipeline.base.errors import FormatError
from pipeline.base.segments import Annotation, Segment, Tier
from pipeline.formats import ctm, htk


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


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("sil d+ow d-ow+n ow-n sp ax-h", "sil d d-ow+n n sp ax-h"),
        ("ae+s ae-s sil ax m+iy m-iy", "ae s sil ax m iy"),
        ("sil sil-d d-ow sp ow-n", "sil d ow sp n"),
        ("a+t[2] a+t[3] a-t[2] a-t[3]", "a[2] a[3] t[2] t[3]"),
        ("h# ax ax-h h#", None),
        ("a t t-s a", None),
        ("t-s a+i t-S", None),
        ("a+ i- + -", None),
    ],
)
def test_biphones_are_told_from_symbols_with_hyphens(labels, expected):
    lines = [f"{start} {start + 1} {label}" for start, label in enumerate(labels.split())]
    assert [segment.label for segment in htk.parse_labels(lines)] == (expected or labels).split()


def test_labels_that_look_like_numbers_are_quoted(saved):
    segments = [Segment(0, 1, "9"), Segment(1, 2, "3\\"), Segment(2, 3, "a1")]
    text = htk.render_mlf(Annotation("a", 3, [Tier("phones", segments)]))
    assert text.split()[4::3] == ['"9"', '"3\\\\"', "a1"]
    assert htk.read_mlf(saved(text))["a"] == segments


def test_a_quoted_label_may_hold_spaces():
    assert htk.parse_labels(['0 10000000 "new york" -1.5']) == [Segment(0, 1, "new york")]


def test_real_states_end_with_the_real_phones(real_data):
    states = htk.read_mlf(real_data / "librispeech/alignments/dev.mlf.gz")
    phones = ctm.read(real_data / "librispeech/alignments/dev.ctm.gz")
    assert set(states) == set(phones)
    assert all(states[name][-1].end_s == phones[name][-1].end_s for name in phones)
