import csv
import json
import shutil
from statistics import fmean

import numpy as np
import pytest
import soundfile
from bs4 import BeautifulSoup

import pipeline
from pipeline.assessment.scorer import MARKED_DOWN, Scorer
from pipeline.base.errors import CorpusError, SettingError
from pipeline.datasets import espeak, synthetic
from pipeline.model.model import BUNDLED_MODELS, Model
from tests.corpus.builders import write

SAID = "She had your dark suit in greasy wash water all year."
UNSAID = "Nobody ever mentioned those purple giraffes"
ENTRIES = """she SH IY1,had HH AE1 D,your Y AO1 R,dark D AA1 R K,suit S UW1 T,in IH0 N,greasy G R IY1 S IY0
,wash W AA1 SH,water W AO1 T ER0,all AO1 L,year Y IH1 R,moot M UW1 T,nobody N OW1 B AA2 D IY0,ever EH1 V ER0
,those DH OW1 Z,mentioned M EH1 N SH AH0 N D,purple P ER1 P AH0 L,giraffes JH ER0 AE1 F S,<b>&amp AE1 M P"""
LEXICON = {word: phones for word, *phones in map(str.split, ENTRIES.split(","))}


def phones_of(text):
    return [phone for word in text.lower().replace(".", "").split() for phone in LEXICON[word]]


@pytest.fixture(scope="module")
def reading(tmp_path_factory):
    with synthetic.new_process() as synthesizer:
        (said,) = synthesizer.submit(espeak.speak, espeak.Voice("en-us", "m3", 150, 50), [SAID], 0).result()
    path = tmp_path_factory.mktemp("reading") / "reading.wav"
    synthetic.write_audio(path, synthetic.with_lead_in(said, 0.2), np.random.default_rng(0))
    return path


@pytest.fixture(scope="module")
def lexicon(tmp_path_factory):
    return write(tmp_path_factory.mktemp("lexicon") / "words.dict", ENTRIES.replace(",", "\n"))


@pytest.fixture
def corpus(reading, tmp_path):
    def of(**texts):
        for name, text in texts.items():
            shutil.copyfile(reading, write(tmp_path / f"corpus/{name}.txt", text).with_suffix(".wav"))
        return tmp_path / "corpus"

    return of


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_each_bundled_model_has_its_scorer(name):
    assert all(np.isfinite(array).all() for array in Scorer.of(Model.load(name)).weights.values())


def test_a_wrong_phone_scores_lowest_and_what_was_said_is_named(model, reading, lexicon):
    right = model.assess(reading, SAID, lexicon=lexicon)
    wrong = model.assess(reading, SAID.replace("suit", "moot"), lexicon=lexicon, symbols="lexicon")
    worst = min(wrong.phones, key=lambda phone: phone.score)
    assert (worst.label, worst.heard) == ("M", "S")
    assert worst.score < MARKED_DOWN < wrong.score < right.score
    assert min(wrong.words, key=lambda word: word.score).label == "moot"
    assert wrong.score == pytest.approx(fmean(phone.score for phone in wrong.phones), abs=1e-3)


@pytest.mark.parametrize("text", [f"{SAID} {UNSAID}", f"{UNSAID} {SAID}", SAID.replace(" in ", f" in {UNSAID} ")])
@pytest.mark.parametrize("kind", ["words", "phones"])
def test_every_phone_appears_once_and_those_not_said_score_zero(model, reading, lexicon, text, kind):
    given = (text, {"lexicon": lexicon}) if kind == "words" else (" ".join(phones_of(text)), {"transcripts": kind})
    result = model.assess(reading, given[0], symbols="lexicon", **given[1])
    assert [phone.label for phone in result.phones] == phones_of(text)
    assert [word.label for word in result.words] == given[0].split()
    unsaid = [phone for phone in result.phones if phone.start_s == phone.end_s]
    assert len(unsaid) == pytest.approx(len(phones_of(UNSAID)), abs=3)
    assert {(phone.score, phone.heard) for phone in unsaid} == {(0, None)}
    tier = result.aligned.phones
    assert [phone.start_s for phone in tier[1:]] == [phone.end_s for phone in tier[:-1]]


def test_a_reader_who_says_nothing_gets_no_marks(model, lexicon):
    hiss = np.random.default_rng(0).normal(0, 1e-3, 48000)
    result = model.assess(hiss, SAID, 16000, lexicon=lexicon)
    assert len(result.phones) == len(phones_of(SAID))
    assert result.score < 0.5
    with pytest.raises(CorpusError, match="more phones than fit"):
        model.assess(hiss[:40], SAID, 16000, lexicon=lexicon)


def test_json_table_list_and_report_agree(phonepipe, corpus, lexicon, tmp_path):
    folder = corpus(good=f"{SAID} [laughter]", poor=f"{SAID} {UNSAID} <b>&amp")
    command = ("align", folder, "--assess", "--lexicon", lexicon, "-o")
    status, out, _ = phonepipe(*command, tmp_path / "json", "--report", tmp_path / "page.html")
    assert (status, "Pronunciation: " in out) == (0, True)
    assert phonepipe(*command, tmp_path / "table", "--format", "table").status == 0

    def rows(path):
        return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))

    listed = rows(tmp_path / "json/utterance-scores.csv")
    for name, sums in zip(("good", "poor"), listed, strict=True):
        document = json.loads((tmp_path / f"json/{name}.json").read_bytes())
        words, phones = ([each for each in tier["segments"] if "score" in each] for tier in document["tiers"])
        table = [row for row in rows(tmp_path / f"table/{name}.csv") if row["score"]]
        assert [(each["label"], each["score"], each["heard"]) for each in phones] == [
            (row["phone"], float(row["score"]), row["heard"] or None) for row in table
        ]
        assert words[0]["score"] == float(table[0]["word_score"])
        assert document["utterances"][0]["score"] == float(table[0]["utterance_score"]) == float(sums["score"])
        assert int(sums["marked_down"]) == sum(each["score"] < MARKED_DOWN for each in phones)

    page = BeautifulSoup((tmp_path / "page.html").read_bytes(), "html.parser")
    assert [each.contents[0].strip() for each in page.select(".passage h3")] == ["poor", "good"]
    assert len(page.select(".phone.down")) == sum(int(row["marked_down"]) for row in listed)
    assert len(page.select("audio")) == 2
    assert not page.select(".word b b")

    again = phonepipe(*command, tmp_path / "json")
    assert "Already done: 2 files" in again.out
    assert rows(tmp_path / "json/utterance-scores.csv") == listed


def test_times_without_scores_do_not_pass_for_an_assessment(corpus, lexicon, tmp_path):
    arguments = {"corpus": corpus(x=SAID), "output": tmp_path / "out", "format": "json", "lexicon": lexicon}
    assert not pipeline.align(**arguments).scores
    with pytest.raises(SettingError, match="--overwrite"):
        pipeline.align(**arguments, assess=True)
    assert pipeline.align(**arguments, assess=True, overwrite=True).scores[0].phones == len(phones_of(SAID))


def test_a_long_reading_is_scored_like_its_sentences(model, reading, lexicon):
    samples, rate = soundfile.read(reading)
    one = model.assess(reading, SAID, lexicon=lexicon)
    many = model.assess(np.tile(samples, 18), " ".join([SAID] * 18), rate, lexicon=lexicon)
    assert len(many.phones) == 18 * len(one.phones) > 500
    assert many.score == pytest.approx(one.score, abs=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"format": "textgrid"}, "choose json or table"), ({"language": "de"}, "Only English")],
)
def test_what_cannot_be_assessed_is_refused_before_any_work(corpus, tmp_path, options, message):
    with pytest.raises(SettingError, match=message):
        pipeline.align(corpus(x=SAID), tmp_path / "out", assess=True, **options)
    assert not (tmp_path / "out").exists()


def test_a_copy_of_a_bundled_model_is_served_and_another_model_refused(model, reading, corpus, tmp_path):
    model.save(tmp_path / "copy.safetensors")
    copy = pipeline.load(tmp_path / "copy.safetensors")
    assert Scorer.of(copy).network == Scorer.of(model).network
    copy.classifier.network.parameters[-1][0] += 0.01
    with pytest.raises(SettingError, match="only with the bundled models"):
        pipeline.align(corpus(x=SAID), tmp_path / "out", model=copy, assess=True)
    with pytest.raises(SettingError, match="only with the bundled models"):
        copy.assess(reading, SAID)
