import json

import numpy as np

from pipeline.base.segments import Annotation, Segment, Tier
from pipeline.formats import htk, table
from pipeline.formats.outputs import OUTPUT_FORMATS

TIERS = [
    Tier("words", [Segment(0, 0.1 + 0.2, "=1+1")], "Ana"),
    Tier("phones", [Segment(0, 0.3, "ʃ", np.float32(0.9))]),
]
FIRST, SECOND = Annotation("x/a", 1, TIERS), Annotation("y/a", 1, TIERS)


def test_json_carries_everything():
    one = json.loads(OUTPUT_FORMATS["json"].render(FIRST))
    assert (one["recording"], one["duration_s"], one["tiers"][0]["speaker"]) == ("x/a", 1, "Ana")
    assert one["tiers"][1]["segments"] == [{"start_s": 0, "end_s": 0.3, "label": "ʃ", "confidence": 0.9}]
    assert json.loads(OUTPUT_FORMATS["json"].render_many([FIRST])) == [one]


def test_csv_carries_everything():
    assert OUTPUT_FORMATS["csv"].render(FIRST).splitlines() == [
        "recording,speaker,tier,start_s,end_s,label,confidence",
        "x/a,Ana,words,0.0,0.3,'=1+1,",
        "x/a,,phones,0.0,0.3,ʃ,0.9",
    ]


def test_several_recordings_make_one_document(saved):
    rows = table.read(saved(OUTPUT_FORMATS["csv"].render_many([FIRST, SECOND])))
    assert [row.cells["recording"] for row in rows] == ["x/a", "x/a", "y/a", "y/a"]
    text = OUTPUT_FORMATS["mlf"].render_many([FIRST, SECOND])
    assert text.count("#!MLF!#") == 1
    assert list(htk.read_mlf(saved(text))) == ["x/a", "y/a"]
