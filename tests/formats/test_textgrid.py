import pytest
from praatio import textgrid as praatio

from pipeline.base.errors import FormatError
from pipeline.base.segments import Annotation, Segment, Tier
from pipeline.formats import textgrid

SHORT = """File type = "ooTextFile"
Object class = "TextGrid"
-0 2 <exists> 3 ! 3 "tiers"
"IntervalTier" "a" -0.2 2 2
-0.2 6.25e-05 "say ""ʃ""!
[1] 2"
6.25e-05 2 ""
"TextTier" "tones" 0 2 1
0.5 "H*"
"IntervalTier" "a" 0 2 1
0 2 "x"
"""


def test_short_form_as_praat_saves_ipa(saved):
    path = saved(SHORT.replace("\n", "\r\n").encode("utf-16"), "one.TextGrid")
    first = Tier("a", [Segment(-0.2, 6.25e-05, 'say "ʃ"!\n[1] 2'), Segment(6.25e-05, 2, "")])
    assert textgrid.read(path) == Annotation("one", 2, [first, Tier("a", [Segment(0, 2, "x")])])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SHORT[:-4], "line 11: expected a label, but the file ends"),
        (SHORT + '2 3 "y"', "line 12: .*more tiers or intervals"),
        (SHORT.replace('"TextGrid"', '"Pitch"'), "line 2: not a TextGrid"),
        (SHORT.replace("0.5", "0.5.1"), "line 9: .*'0.5.1'"),
    ],
)
def test_refusals(saved, text, cause):
    with pytest.raises(FormatError, match=cause):
        textgrid.read(saved(text))


def test_praatio_reads_what_we_write(saved):
    segments = [Segment(6.25e-05, 0.1 + 0.2, 'ʃ"'), Segment(0.3, 0.3, "none"), Segment(0.3, 0.5, "a")]
    text = textgrid.render(Annotation("x", 1, [Tier("phones", segments, "Ana"), Tier("Ana", [], "Ana")]))
    grid = praatio.openTextgrid(saved(text), includeEmptyIntervals=True)
    assert grid.tierNames == ("Ana - phones", "Ana")
    found = [tuple(entry) for entry in grid.tiers[0].entries]
    assert found == [(0, 6.25e-05, ""), (6.25e-05, 0.3, 'ʃ"'), (0.3, 0.5, "a"), (0.5, 1, "")]


def test_real_files(real_data):
    grids = {path.stem: textgrid.read(path).tiers for path in (real_data / "formats").rglob("*.TextGrid")}
    assert all(tiers[0].segments for tiers in grids.values())
    assert grids["mary_longfile_with_negative_zero"] == grids["mary_with_negative_zero"]
    assert grids["bobby_words_with_newlines_longfile_elan"][0].segments[1].label == '"""BOBBY"""\nNoun'
    assert [tier.name for tier in grids["all_tiers_have_the_same_name"]] == ["Mary"] * 3
