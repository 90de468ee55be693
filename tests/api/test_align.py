import base64
import csv
import io
import json
import re
import shutil

import numpy as np
import pytest
import soundfile

import pipeline
from pipeline import align, audio
from pipeline.base.errors import CorpusError, SettingError
from pipeline.datasets import espeak, synthetic
from pipeline.datasets.espeak import english_tiers
from pipeline.formats import textgrid
from pipeline.formats.outputs import OUTPUT_FORMATS
from tests.corpus import builders
from tests.corpus.builders import write

TEXT = "She had your dark suit in greasy wash water all year."


@pytest.fixture(scope="module")
def speech():
    """TEXT in a synthetic voice."""
    with synthetic.new_process() as synthesizer:
        (said,) = synthesizer.submit(espeak.speak, espeak.Voice("en-us", "m3", 150, 50), [TEXT], 0).result()
    return synthetic.with_lead_in(said, 0.2)


@pytest.fixture(scope="module")
def sentence(speech, tmp_path_factory):
    path = tmp_path_factory.mktemp("sentence") / "sentence.wav"
    synthetic.write_audio(path, speech, np.random.default_rng(0))
    return path


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """A small lexicon, which loads much faster than CMUdict."""
    entries = "she SH IY1,had HH AE1 D,your Y AO1 R,dark D AA1 R K,suit S UW1 T,in IH0 N,greasy G R IY1 S IY0"
    entries += ",wash W AA1 SH,water W AO1 T ER0,all AO1 L,year Y IH1 R"
    return {"lexicon": write(tmp_path_factory.mktemp("lexicon") / "words.dict", entries.replace(",", "\n"))}


@pytest.fixture
def aligned(bundled_model, sentence, options, tmp_path):
    """Aligns copies of the sentence, given as names and transcripts, into `tmp_path / "out"`."""

    def run(transcripts, **settings):
        for name, text in transcripts.items():
            shutil.copyfile(sentence, write(tmp_path / f"corpus/{name}.txt", text).with_suffix(".wav"))
        return align(tmp_path / "corpus", tmp_path / "out", model=bundled_model, **options, **settings)

    return run


def tiers(path):
    return {tier.name: [s for s in tier.segments if s.label] for tier in textgrid.read(path).tiers}


def labels(segments):
    return " ".join(segment.label for segment in segments)


def test_words_keep_their_spelling_and_land_near_their_true_times(aligned, speech, tmp_path):
    text = "SHE had your “dark” Suit, in greasy wash water all year!"
    assert not aligned({"x": text}).misfits
    words, phones = tiers(tmp_path / "out/x.TextGrid").values()
    assert labels(words) == text
    reference_s = np.array([word[:2] for word in english_tiers(speech, TEXT.split())[0].segments])
    assert np.median(np.abs([word[:2] for word in words] - reference_s)) < 0.03
    assert {word.start_s for word in words} <= {phone.start_s for phone in phones}


def test_a_real_speakers_words_land_near_the_transcribers_times(real_data):
    recording = real_data / "timit-sample/DR7/FBLV0/SA1.WAV"
    words = pipeline.load().align(recording, TEXT).words
    reference_s = np.loadtxt(recording.with_suffix(".WRD"), usecols=(0, 1)) / 16000
    assert np.median(np.abs([word[:2] for word in words] - reference_s)) < 0.03


def test_an_unknown_word_gets_its_span_and_the_phone_spn(aligned, tmp_path):
    result = aligned({"known": TEXT, "unknown": TEXT.replace("greasy", "greezy")})
    words, phones = tiers(tmp_path / "out/unknown.TextGrid").values()
    start_s, end_s, spelling, _ = words[6]
    assert spelling == "greezy"
    assert (start_s, end_s) == pytest.approx(tiers(tmp_path / "out/known.TextGrid")["words"][6][:2], abs=0.15)
    assert labels(phone for phone in phones if start_s <= phone.start_s < end_s) == "spn"
    assert "greezy" in (tmp_path / "out/missing-words.csv").read_text()
    assert not result.misfits


def test_wrong_and_partial_transcripts_are_flagged_and_impossible_ones_left_out(aligned, tmp_path):
    wrong = "Water year greasy all she wash dark had suit dark had."
    result = aligned({"right": TEXT, "wrong": wrong, "partial": "She had", "endless": "methamphetamine " * 99})
    assert [misfit.item for misfit in result.misfits] == ["partial", "wrong"]
    assert [each.item for each in result.findings.left_out] == ["endless"]
    assert "wrong" in (tmp_path / "out/misfits.csv").read_text()


@pytest.mark.parametrize("name", OUTPUT_FORMATS)
def test_the_same_stem_under_two_speakers_gives_two_files_in_every_format(aligned, name, tmp_path):
    aligned({"ana/x": TEXT, "bö b/x": TEXT}, format=name)
    for speaker in ("ana", "bö b"):
        assert "sh" in (tmp_path / f"out/{speaker}/x{OUTPUT_FORMATS[name].suffix}").read_text(encoding="utf-8")


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_unspoken_words_get_no_times_are_listed_and_fail_only_a_strict_run(aligned, tmp_path):
    padded = TEXT.replace("in ", "in " + "year all dark " * 10)
    result = aligned({"exact": TEXT, "padded": padded})
    exact, found = (tiers(tmp_path / f"out/{name}.TextGrid")["words"] for name in ("exact", "padded"))
    assert found == exact
    assert [(each.item, "text not spoken" in each.reason) for each in result.misfits] == [("padded", True)]
    assert [row["word"] for row in rows(tmp_path / "out/unspoken.csv")] == ["year", "all", "dark"] * 10
    assert [word.number for word in result.unspoken] == list(range(7, 37))
    with pytest.raises(CorpusError, match=r"(?s)30 words not spoken.*padded"):
        aligned({}, strict=True)
    assert not aligned({"padded": TEXT}, strict=True, overwrite=True).unspoken
    assert not (tmp_path / "out/unspoken.csv").exists()


@pytest.mark.parametrize(("symbols", "she"), [(None, "sh iy"), ("lexicon", "SH IY1"), ("ipa", "ʃ i")])
def test_phones_are_spelt_in_the_chosen_symbols(aligned, symbols, she, tmp_path):
    aligned({"x": TEXT}, symbols=symbols)
    assert she in labels(tiers(tmp_path / "out/x.TextGrid")["phones"][:3])


def test_mapped_symbols_are_kept_unless_the_models_are_asked_for(sentence):
    model, text = pipeline.load(), "ʃ iː ɦ a d̪ ʝ ɔ r d ɑ r q s uː t"
    kept, own = (model.align(sentence, text, transcripts="phones", symbols=s) for s in (None, "model"))
    assert [p.label for p in kept.phones if p.label not in ("sil", "spn")] == text.split()
    assert {p.label for p in own.phones} <= {*model.phones, "spn"}
    with pytest.raises(SettingError, match="no symbols 'sampa'"):
        model.align(sentence, text, transcripts="phones", symbols="sampa")


def test_the_table_has_a_row_per_phone_whose_text_stays_text(aligned, tmp_path):
    aligned({"ana/x": TEXT.replace("had", "-had"), "bo/x": TEXT}, format="table", symbols="lexicon")
    table = rows(tmp_path / "out/ana/x.csv")
    assert len(table) == 34
    wanted = {"speaker": "ana", "phone": "AE1", "stress": "1", "previous_phone": "HH", "next_phone": "D"}
    wanted |= {"word": "'-had", "previous_word": "She", "next_word": "your", "guessed": "0"}
    assert wanted.items() <= table[3].items()
    assert (table[2]["stress"], table[2]["start_s"]) == ("", table[3]["word_start_s"])
    assert float(table[3]["duration_s"]) == pytest.approx(float(table[3]["end_s"]) - float(table[3]["start_s"]))


def test_guessed_words_are_marked_in_the_table_and_in_json(bundled_model, sentence, tmp_path):
    shutil.copyfile(sentence, write(tmp_path / "in/x.txt", TEXT.replace("greasy", "greezy")).with_suffix(".wav"))
    for name in ("table", "json"):
        align(tmp_path / "in", tmp_path / name, model=bundled_model, format=name)
    assert {row["word"] for row in rows(tmp_path / "table/x.csv") if row["guessed"] == "1"} == {"greezy"}
    words = json.loads((tmp_path / "json/x.json").read_text())["tiers"][0]["segments"]
    assert [word["label"] for word in words if word.get("guessed")] == ["greezy"]


def test_a_wrong_word_has_the_lowest_confidence(sentence, options):
    words = pipeline.load().align(sentence, TEXT.replace("greasy", "water"), **options).words
    confidences = [word.confidence for word in words]
    assert np.argmin(confidences) == 6
    assert confidences[6] < 0.5 < 0.9 < np.median(confidences)


def test_the_report_shows_the_worst_first_with_audio_and_covers_files_done_before(aligned, tmp_path):
    aligned({"a&b": TEXT.replace("greasy", "water"), "padded": TEXT + " year all dark" * 10, "right": TEXT})
    aligned({}, report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall(r"<h2>\d+\. (.*)</h2>", page) == ["padded", "a&amp;b"]
    assert re.findall(r'warning">(.*)</span>', page) == ["text not spoken", "low confidence"]
    assert not re.search(r'(src|href)="(?!data:)', page)
    for clip in re.findall(r"data:audio/flac;base64,([^\"]*)", page):
        samples, rate = soundfile.read(io.BytesIO(base64.b64decode(clip)))
        assert (0.5 < len(samples) / rate <= 5, np.abs(samples).max()) == (True, pytest.approx(0.9, abs=0.01))


def test_the_report_is_bounded_and_takes_no_other_files_place(aligned, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.report.alignment._MOST_STRETCHES", 2)
    aligned(dict.fromkeys("abc", "She had"), report=tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count("<audio") == 2
    for taken in ("corpus/a.txt", "out/misfits.csv", "out/a.TextGrid"):
        with pytest.raises(SettingError):
            aligned({}, report=tmp_path / taken, overwrite=True)


def test_each_speakers_tier_keeps_its_name_and_its_turn(bundled_model, sentence, options, tmp_path):
    samples = audio.read(sentence)
    turn_s = len(samples) / 16000
    turns = ("Ana", [(0, turn_s, TEXT)]), ("Bo", [(turn_s, 2 * turn_s, TEXT)])
    grid = builders.textgrid(tmp_path / "corpus/x.TextGrid", *turns, seconds=2 * turn_s)
    soundfile.write(grid.with_suffix(".wav"), np.tile(samples, 2), 16000)
    align(grid.parent, tmp_path / "out", model=bundled_model, **options)
    found = tiers(tmp_path / "out/x.TextGrid")
    assert list(found) == ["Ana - words", "Ana - phones", "Bo - words", "Bo - phones", "Ana", "Bo"]
    assert labels(found["Ana"]) == TEXT
    assert labels(found["Bo - words"]) == TEXT
    assert found["Bo - words"][3].start_s == pytest.approx(found["Ana - words"][3].start_s + turn_s, abs=0.011)


def test_a_lexicon_in_other_phones_points_to_training(tiny_model, tmp_path):
    builders.transcribed(tmp_path / "corpus", text="gat")
    lexicon = write(tmp_path / "ipa.dict", "gat G @ L\n")
    with pytest.raises(CorpusError, match=r"(?i)train"):
        align(tmp_path / "corpus", tmp_path / "out", model=tiny_model, lexicon=lexicon)


def test_a_textgrid_that_holds_the_transcript_is_never_replaced(bundled_model, options, tmp_path):
    builders.wav(tmp_path / "x.wav")
    before = builders.textgrid(tmp_path / "x.TextGrid", ("transcript", [(0, 1, "she had")])).read_bytes()
    with pytest.raises(SettingError, match="holds a transcript"):
        align(tmp_path, tmp_path, model=bundled_model, **options, overwrite=True)
    assert (tmp_path / "x.TextGrid").read_bytes() == before
