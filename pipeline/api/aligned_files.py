"""The file that `align` writes for one recording, with any pronunciation scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipeline.api.output_folder import annotation_of
from pipeline.assessment.reading import Assessment
from pipeline.base.phones import SILENCE
from pipeline.base.segments import Segment
from pipeline.corpus.records import Utterance
from pipeline.decode.boundaries import AlignedText
from pipeline.formats import outputs, textgrid

_SCORE_COLUMNS = ("score", "heard", "word_score", "utterance_score")


class AlignedTurn(NamedTuple):
    """An utterance with its times, and its scores if it was assessed."""

    utterance: Utterance
    aligned: AlignedText
    assessment: Assessment | None


def render(turns: Sequence[AlignedTurn], format: str, sums: Sequence[object]) -> str:
    """Write the utterances of a recording. `sums` are the JSON objects of those that were assessed."""
    if format == "table":
        rows = (row for turn in turns for row in _table_rows(turn, has_scores=bool(sums)))
        return outputs.render_phone_table(rows, _SCORE_COLUMNS if sums else ())
    last = turns[-1].utterance
    tiers = [(utterance, {"words": aligned.words, "phones": aligned.phones}) for utterance, aligned, _ in turns]
    annotation = annotation_of(last.recording.name, tiers)
    if format == "json":
        return outputs.render_json(annotation, _extras(turns), **({"utterances": sums} if sums else {}))
    if format == "textgrid" and last.textgrid:
        annotation = textgrid.with_tiers_of(last.textgrid, annotation)
    return outputs.OUTPUT_FORMATS[format].render(annotation)


def _extras(turns: Sequence[AlignedTurn]) -> outputs.Extras:
    """Mark the guessed words, and give words and phones their scores."""
    extras: defaultdict[tuple[str, Segment], dict[str, object]] = defaultdict(dict)
    for _, aligned, assessment in turns:
        for source in aligned.sources:
            if source.is_guessed and source.word is not None:
                extras["words", aligned.words[source.word]]["guessed"] = True
        if assessment:
            for word, assessed in zip(aligned.words, assessment.words, strict=True):
                extras["words", word]["score"] = assessed.score
            for phone, score, heard in zip(aligned.phones, assessment.scores, assessment.heard, strict=True):
                if score is not None:
                    extras["phones", phone] |= {"score": score, "heard": heard}
    return extras


def _table_rows(turn: AlignedTurn, *, has_scores: bool) -> Iterator[tuple[object, ...]]:
    """Yield a row for each phone. Pauses show only as neighbours."""
    utterance, aligned, assessment = turn
    whose = (utterance.recording.name, utterance.name, utterance.speaker or utterance.tier)
    phones, words = ([None, *(each.label for each in tier), None] for tier in (aligned.phones, aligned.words))
    assessed, whole = (assessment.words, assessment.score) if assessment else ([], None)
    for place, (phone, source) in enumerate(zip(aligned.phones, aligned.sources, strict=True)):
        times = (float(phone.start_s), float(phone.end_s), float(phone.end_s - phone.start_s))
        neighbours = (phones[place], phones[place + 2])
        row = outputs.PhoneRow(*whose, phone.label, source.stress, *times, phone.confidence, *neighbours)
        scores: tuple[object, ...] = (None, None, None, whole)
        if source.word is not None:
            word = aligned.words[source.word]
            row = row._replace(
                word=word.label,
                word_start_s=float(word.start_s),
                word_end_s=float(word.end_s),
                word_confidence=word.confidence,
                previous_word=words[source.word],
                next_word=words[source.word + 2],
                guessed=int(source.is_guessed),
            )
            if assessment:
                scores = (assessment.scores[place], assessment.heard[place], assessed[source.word].score, whole)
        elif phone.label == SILENCE:
            continue
        yield (*row, *scores) if has_scores else row
