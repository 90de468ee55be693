import json
import shutil

import numpy as np
import pytest
import soundfile

import pipeline
from pipeline.words import rejection
from pipeline.words.dtw import cheapest_paths
from pipeline.words.recipe import load_word_recipe
from pipeline.words.templates import Labelled

RATE = 16000
TIME = np.arange(RATE) / RATE
SOUNDS = {
    "hum": np.sin(2 * np.pi * 50 * TIME),
    "noise": np.random.default_rng(0).uniform(-1, 1, RATE),
    "beeps": np.sin(2 * np.pi * 1000 * TIME) * (TIME % 0.4 < 0.2),
    "clicks": 1.0 * (np.arange(RATE) % 2500 == 900),
    "melody": np.sin(2 * np.pi * TIME * np.repeat([262, 330, 392, 523], RATE // 4)),
    "dither": np.random.default_rng(1).integers(-1, 2, RATE) / 2**14,
}


@pytest.fixture(scope="module", params=["lpc", "posteriors"])
def seven_digits(request, tiny_digits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seven-digits")
    for clip in tiny_digits.glob("[0-6]_*.wav"):
        (folder / clip.name).write_bytes(clip.read_bytes())
    pipeline.train_words(folder, folder / "model", front_end=request.param)
    return folder / "model"


def test_other_sounds_are_none_of_the_words(seven_digits):
    model = pipeline.load_words(seven_digits)
    assert [name for name, sound in SOUNDS.items() if model.recognize(sound / 2, RATE).confidence >= 0.5] == []


def test_known_words_are_accepted_and_most_others_are_not(seven_digits, tiny_digits):
    model = pipeline.load_words(seven_digits)
    known, unknown = (
        np.mean([model.recognize(clip).is_known for clip in tiny_digits.glob(f"[{digits}]_*_0.wav")])
        for digits in ("0-6", "7-9")
    )
    assert known > 0.95
    assert unknown < 0.5


def test_the_output_says_no_in_words_and_json_keeps_the_nearest(phonepipe, seven_digits, tiny_digits, tmp_path):
    soundfile.write(tmp_path / "hum.wav", SOUNDS["hum"] / 2, RATE)
    command = ["words", "recognize", tmp_path / "hum.wav", next(tiny_digits.glob("2_*")), "--model", seven_digits]
    lines = [line.split("\t") for line in phonepipe(*command).out.splitlines()]
    hum, two = json.loads(phonepipe(*command, "--json").out)
    assert [line[1] for line in lines] == [f"not one of my words (nearest: {hum['word']})", "2"]
    assert hum["confidence"] < 0.5 < two["confidence"]
    for row in (hum, two):
        ranked = [row, *row["runners_up"]]
        assert len({each["word"] for each in ranked} & set("0123456")) == 4
        assert sorted(ranked, key=lambda each: -each["confidence"]) == ranked


def test_a_device_gives_the_confidences_of_the_processor(tiny_digits, tmp_path):
    clips = [shutil.copy(clip, tmp_path) for clip in sorted(tiny_digits.glob("[27]_*_0.wav"))]
    placed = pipeline.train_words(tmp_path, tmp_path / "model", front_end="posteriors", device="torch-cpu")
    plain = pipeline.load_words(tmp_path / "model")
    assert placed.classifier.front_end.device.of_torch
    assert not plain.classifier.front_end.device.of_torch
    for clip in clips:
        assert placed.recognize(clip) == pytest.approx(plain.recognize(clip), abs=1e-3)


def test_one_take_of_each_word_is_enough(tiny_digits, tmp_path):
    clips = {digit: next(tiny_digits.glob(f"{digit}_*")) for digit in "27"}
    for digit, clip in clips.items():
        (tmp_path / f"{digit}_anna_0.wav").write_bytes(clip.read_bytes())
    model = pipeline.train_words(tmp_path, tmp_path / "model")
    assert [(heard.word, heard.is_known) for heard in map(model.recognize, clips.values())] == [
        ("2", True),
        ("7", True),
    ]


def test_the_threshold_comes_from_speakers_that_the_prototypes_have_not_heard():
    random = np.random.default_rng(0)
    targets, speakers = np.tile(np.arange(5), 60), np.arange(300) // 50
    voices = random.normal(size=(6, 5, 1, 8, 10))[speakers, targets]
    values = random.normal(size=(5, 1, 8, 10))[targets] + voices + 0.5 * random.normal(size=voices.shape)
    threshold, _ = rejection._calibrate(Labelled(values, targets, speakers), np.arange(250), 0.035)
    best = rejection.Prototypes.fit(values, targets, np.arange(250)).similarities(values[:, 0]).max(axis=1)
    assert np.mean(best[250:] < threshold) < 0.1
    assert threshold < best[:250].min()


@pytest.mark.parametrize("length", [2, 5, 12])
def test_warping_finds_the_cheapest_path_within_the_band(length):
    costs = np.random.default_rng(length).random((length, length))
    totals = np.full((length + 1, length + 1), np.inf)
    totals[0, 0] = 0
    for i, j in zip(*np.nonzero(rejection.warping_band(length)), strict=True):
        totals[i + 1, j + 1] = costs[i, j] + min(totals[i, j] + costs[i, j], totals[i, j + 1], totals[i + 1, j])
    assert cheapest_paths(costs, rejection.warping_band(length)) == pytest.approx(totals[-1, 1:])


def test_strictness_scales_the_threshold():
    random = np.random.default_rng(0)
    targets = np.tile(np.arange(3), 4)
    values = (random.normal(size=(3, 1, 6, 4))[targets] + 0.3 * random.normal(size=(12, 1, 6, 4))).astype(np.float32)
    data, rows, sounds = Labelled(values, targets, np.arange(12) // 3), np.arange(12), 0.1 * values[:, 0]
    recipes = (load_word_recipe(None, {"strictness": each}) for each in (1, 0.5))
    usual, lenient = (rejection.Verifier.fit(data, rows, sounds, recipe.features) for recipe in recipes)
    assert lenient.threshold == pytest.approx(usual.threshold / 2)
    assert lenient.known(-values[:, 0]).mean() > usual.known(-values[:, 0]).mean()
