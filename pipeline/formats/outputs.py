"""The formats in which timed words and phones are written."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from pipeline.base.segments import Annotation, Segment
from pipeline.formats import ctm, htk, table, textgrid


class OutputFormat(NamedTuple):
    """`render_many` makes one document of several recordings; it is None where the format has no way to."""

    suffix: str
    render: Callable[[Annotation], str]
    render_many: Callable[[Sequence[Annotation]], str] | None


def _rounded(segment: Segment) -> Segment:
    confidence = None if segment.confidence is None else round(float(segment.confidence), 4)
    return Segment(round(float(segment.start_s), 6), round(float(segment.end_s), 6), segment.label, confidence)


def _as_dict(annotation: Annotation) -> dict[str, object]:
    tiers = [
        {
            "name": tier.name,
            "speaker": tier.speaker,
            "segments": [_rounded(s)._asdict() for s in tier.segments],
        }
        for tier in annotation.tiers
    ]
    return {"recording": annotation.recording, "duration_s": float(annotation.duration_s), "tiers": tiers}


def _json(document: object) -> str:
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def _csv(annotations: Sequence[Annotation]) -> str:
    rows = (
        (annotation.recording, tier.speaker, tier.name, *_rounded(segment))
        for annotation in annotations
        for tier in annotation.tiers
        for segment in tier.segments
    )
    return table.render_rows(("recording", "speaker", "tier", *Segment._fields), rows)


OUTPUT_FORMATS = {
    "textgrid": OutputFormat(".TextGrid", partial(textgrid.render, marked=True), None),
    "ctm": OutputFormat(".ctm", ctm.render, ctm.render_many),
    "json": OutputFormat(
        ".json", lambda one: _json(_as_dict(one)), lambda many: _json([_as_dict(one) for one in many])
    ),
    "csv": OutputFormat(".csv", lambda one: _csv([one]), _csv),
    "mlf": OutputFormat(".mlf", htk.render_mlf, lambda many: htk.render_mlf(*many)),
}
