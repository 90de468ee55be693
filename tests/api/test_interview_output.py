"""What `align` writes for a TextGrid of the user's, and reading that again."""

from dataclasses import replace

import pytest
from praatio import textgrid as praatio

from pipeline import align
from pipeline.base.segments import Annotation, Segment, Tier
from pipeline.formats import ledger, textgrid
from tests.corpus.builders import LEXICON, field, read_words, wav, write
from tests.corpus.test_interviews import call

TONES = Tier("tones", [Segment(0.5, 0.5, 'H* "high"')], is_points=True)
NOTES = Tier("notes", [Segment(0, 1, "a door,\nthen a dog")])
ANN = Tier("Ann utterances", [Segment(2, 3, "the cat sat")])
PHONE = Tier("Interviewer (phone)", [Segment(0, 1.5, "yes yes no")])


@pytest.fixture
def aligned(bundled_model, tmp_path):
    def run(**options):
        lexicon = write(tmp_path / "words.dict", LEXICON)
        align(tmp_path / "corpus", tmp_path / "out", model=bundled_model, lexicon=lexicon, **options)
        return next((tmp_path / "out").glob("x.*"))

    return run


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ([TONES, ANN, NOTES], ["words", "phones"]),
        (
            [NOTES, ANN, TONES, PHONE],
            ["Ann - words", "Ann - phones", "Interviewer (phone) - words", "Interviewer (phone) - phones"],
        ),
    ],
)
def test_the_users_tiers_are_kept_as_they_were(aligned, tmp_path, theirs, ours):
    wav(tmp_path / "corpus/x.wav", 3)
    source = write(tmp_path / "corpus/x.TextGrid", textgrid.render(Annotation("x", 3, theirs)))
    before, after = (praatio.openTextgrid(str(path), includeEmptyIntervals=True) for path in (source, aligned()))
    assert list(after.tierNames) == [*ours, *before.tierNames]
    assert after.tiers[len(ours) :] == before.tiers
    assert ledger.is_own_guess(tmp_path / "out/x.TextGrid")
    first = read_words(tmp_path / "corpus", for_alignment=True)
    source.write_bytes((tmp_path / "out/x.TextGrid").read_bytes())
    again = read_words(tmp_path / "corpus", for_alignment=True)
    assert (field(again, "speaker"), field(again, "text")) == (field(first, "speaker"), field(first, "text"))


def test_a_lone_speakers_words_are_renewed_under_their_name(aligned, tmp_path):
    wav(tmp_path / "corpus/x.wav", 3)
    theirs = [replace(ANN, name="Ann - words", segments=[Segment(1, 2, "cat")]), NOTES]
    write(tmp_path / "corpus/x.TextGrid", textgrid.render(Annotation("x", 3, theirs)))
    assert [tier.name for tier in textgrid.read(aligned()).tiers] == ["Ann - words", "Ann - phones", "notes"]


def test_a_ctm_names_each_speakers_channel(aligned, tmp_path):
    (tmp_path / "corpus").mkdir()
    call(tmp_path / "corpus", (0, 1), (1, 0))
    rows = [line.split() for line in aligned(format="ctm").read_text().splitlines()]
    assert {channel: float(start) for _, channel, start, *_ in reversed(rows)} == {"1": 2, "2": 0}
