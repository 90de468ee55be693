import pytest

from pipeline.base.errors import FormatError
from pipeline.base.segments import Annotation, Segment, Tier
from pipeline.formats import ctm


def test_interleaved_unsorted_lines_with_comments(saved):
    text = ";; note\n007 A 0.1 0.2 b 0.5\n0070 1 0 1 x NA\n\n  007\tA\t0\t0,1\ta\n"
    assert dict(ctm.read(saved(text))) == {
        "007": [Segment(0, 0.1, "a"), Segment(0.1, 0.3, "b", 0.5)],
        "0070": [Segment(0, 1, "x")],
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [("a 1 nan 1 x", "expected"), ("a 1 1 1", "expected"), ("a 2 1 1 x", "channels 1 and 2")],
)
def test_bad_line_spoils_only_its_recording(saved, line, cause):
    entries = ctm.read(saved(f"a 1 0 1 x\nb 1 0 1 y\na 1 1 1 x\n{line}\n"))
    assert "a" in entries
    assert entries["b"] == [Segment(0, 1, "y")]
    with pytest.raises(FormatError, match=f"line 4: .*{cause}"):
        entries["a"]


def test_phones_go_under_the_stem_unless_stems_collide():
    tiers = [Tier("words", [Segment(0, 1, "oh")]), Tier("phones", [Segment(0.1, 0.3, "o w", 0.5)])]
    first, second = Annotation("x/take 1.2", 1, tiers), Annotation("y/take 1.2", 1, tiers)
    assert ctm.render(first)[:-4] == "take_1.2 1 0.1 0.2 o_w 0.500"
    assert ctm.render_many([first, second]).split()[::6] == ["x/take_1.2", "y/take_1.2"]


def test_the_first_alternative_is_read(saved):
    lines = ["0 1 a", "* * <ALT_BEGIN>", "1 1 b", "* * <ALT>", "1 1 c", "* * <ALT_END>"]
    lines += ["* * <ALT_BEGIN>", "* * @", "* * <ALT>", "2 1 d", "* * <ALT_END>", "3 1 @"]
    assert [s.label for s in ctm.read(saved("".join(f"r A {line}\n" for line in lines)))["r"]] == ["a", "b", "@"]
    with pytest.raises(FormatError, match="line 2: <ALT_BEGIN> has no"):
        ctm.read(saved("".join(f"r A {line}\n" for line in lines[:5])))["r"]


@pytest.mark.parametrize("name", [";;a", "#", "#1"])
def test_no_id_is_written_as_a_comment(saved, name):
    text = ctm.render(Annotation(name, 1, [Tier("phones", [Segment(0, 1, "a")])], channel=2))
    assert text == f"./{name} 2 0 1 a\n"
    assert dict(ctm.read(saved(text))) == {name: [Segment(0, 1, "a")]}


def test_real_files(real_data):
    plain, scored = (
        ctm.read(real_data / f"formats/lhotse/{name}.ctm")["recording-1"]
        for name in ("supervision", "supervision_with_scores")
    )
    assert plain[0] == Segment(0.1, 0.18, "transcript")
    assert scored[0] == Segment(0.1, 0.18, "transcript", 0.9)
