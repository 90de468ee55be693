"""What is written reads back, and damaged files give our error and nothing else."""

import json
from collections.abc import Mapping

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.base.errors import FormatError
from pipeline.base.segments import Annotation, Segment, Tier
from pipeline.formats import ctm, htk, kaldi, lab, lexicon, lhotse, table, textgrid

tokens = st.text("aS2ʃé\"'\\@=#.,;!<>[]", min_size=1, max_size=4)
words = st.text("abéʃ'", min_size=1, max_size=4)


@st.composite
def segment_lists(draw, labels=tokens):
    edges_ms = sorted(draw(st.sets(st.integers(1, 3_600_000), min_size=2, max_size=6)))
    return [
        Segment(start / 1000, end / 1000, draw(labels))
        for start, end in zip(edges_ms[::2], edges_ms[1::2], strict=False)
    ]


def annotated(segments):
    return Annotation("a", 3600, [Tier("phones", segments)])


@given(segment_lists(st.text(st.characters(codec="utf-8", exclude_characters="\r"), min_size=1) | tokens))
def test_textgrid_reads_back(saved, segments):
    (tier,) = textgrid.read(saved(textgrid.render(annotated(segments)))).tiers
    assert [segment for segment in tier.segments if segment.label] == segments
    assert [0, *(s.end_s for s in tier.segments)] == [*(s.start_s for s in tier.segments), 3600]


@pytest.mark.parametrize(("render", "read"), [(ctm.render, ctm.read), (htk.render_mlf, htk.read_mlf)])
@given(segment_lists())
def test_ctm_and_mlf_read_back(saved, render, read, segments):
    assert dict(read(saved(render(annotated(segments))))) == {"a": segments}


@pytest.mark.parametrize(
    ("write_time", "read"),
    [
        (lambda seconds: round(seconds * 1e7), lab.read),
        (float, lab.read),
        (lambda seconds: round(seconds * 16000), lambda path: lab.read_times(path, 16000)),
    ],
)
@given(segment_lists(st.text("abʃ#", min_size=1)))
def test_label_lines_read_back(saved, write_time, read, segments):
    text = "".join(f"{write_time(s.start_s)} {write_time(s.end_s)} {s.label}\n" for s in segments)
    assert read(saved(text)) == segments


@given(st.lists(st.tuples(tokens, words), min_size=1, max_size=5))
def test_table_reads_back(saved, rows):
    rows = [(f"{label}x", word) for label, word in rows]  # a column of `2,2` would be read as numbers
    found = table.read(saved(table.render_rows(["label", "word"], rows)))
    assert [tuple(row.cells.values()) for row in found] == rows


@given(st.dictionaries(words, st.lists(words, min_size=1, max_size=3), min_size=1, max_size=4))
def test_lexicon_and_kaldi_table_read_back(saved, entries):
    path = saved("".join(f"{word} {' '.join(phones)}\n" for word, phones in entries.items()))
    assert lexicon.read(path) == {word: {tuple(phones): 1.0} for word, phones in entries.items()}
    assert kaldi.read_table(path) == {word: " ".join(phones) for word, phones in entries.items()}


@given(segment_lists())
def test_lhotse_reads_back(saved, segments):
    items = [
        {"id": "s", "recording_id": "r", "start": start_s, "duration": end_s - start_s, "text": label}
        for start_s, end_s, label, _ in segments
    ]
    found = lhotse.read_supervisions(saved(json.dumps(items)))
    assert [Segment(each.start_s, each.end_s, each.text) for each in found] == segments


EXAMPLE = annotated([Segment(0, 1, "a"), Segment(1, 2, "b")])
CUT = (
    '{"start": 0, "recording": {"id": "r", "sources": [{"type": "file", "channels": [0], "source": "a"}]}, '
    '"supervisions": [{"id": "s", "recording_id": "r", "start": 0, "duration": 1}]}'
)


@pytest.mark.parametrize(
    ("read", "valid"),
    [
        (textgrid.read, textgrid.render(EXAMPLE)),
        (ctm.read, ctm.render(EXAMPLE)),
        (htk.read_mlf, htk.render_mlf(EXAMPLE)),
        (lab.read, "0 100000 a\n100000 200000 b\n"),
        (lab.read, "#\n0.1 1 a\n0.2 1 b\n"),
        (lambda path: lab.read_times(path, 16000), "0 100 a\n"),
        (lexicon.read, "a\t1.0\tb c\na(2) b # c\n"),
        (kaldi.read_segments, "a r 0 1\nb r 1 -1\n"),
        (lhotse.read_cuts, CUT),
        (table.read, 'sep=;\na;b\n1,5;"x"\n'),
        (table.read, 'a\tb\n1\t"x\n'),
    ],
    ids=lambda value: getattr(value, "__module__", ""),
)
@given(
    start=st.integers(0, 600),
    length=st.sampled_from([0, 1, 3, 600]),
    noise=st.binary(max_size=20) | st.text('\n\t ".-,#\\[0e9', max_size=6).map(str.encode),
)
def test_arbitrary_bytes_give_a_result_or_our_error(saved, read, valid, start, length, noise):
    data, start = valid.encode(), start % len(valid)
    path = saved(data[:start] + noise + data[start + length :])
    try:
        result = read(path)
        outcome = (dict(result) if isinstance(result, Mapping) else result) is not None
    except FormatError as error:
        outcome = str(path) in str(error)
    assert outcome
