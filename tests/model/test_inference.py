import numpy as np
import pytest
import soundfile
import soxr

from pipeline import audio
from pipeline.decode.alignment import AlignmentGraph
from pipeline.decode.mismatches import misfit
from pipeline.features.logmel import log_mel
from pipeline.model import inference
from pipeline.scoring import protocols
from tests.builders import normal, peak_bytes


def room_tone(speech, seconds):
    return 10 ** (-45 / 20) * speech.std() * normal(16000 * seconds, dtype=np.float32)


def resampled(speech, rate, channels=1):
    return np.tile(soxr.resample(speech, 16000, rate)[:, None], channels), rate


# What comes before the speech is a whole number of the network's strides, so that it meets the same frames.
COPIES = {
    "30 dB quieter": lambda speech: (speech * 10 ** (-30 / 20), 16000),
    "peaks above 1": lambda speech: (speech * 100, 16000),
    "DC offset": lambda speech: (speech + 0.05, 16000),
    "digital silence around": lambda speech: (np.pad(speech, 16000 * 12), 16000),
    "room tone around": lambda speech: (np.hstack([room_tone(speech, 60), speech, room_tone(speech, 60)]), 16000),
    "22.05 kHz": lambda speech: resampled(speech, 22050),
    "44.1 kHz stereo": lambda speech: resampled(speech, 44100, channels=2),
}


@pytest.fixture(scope="module", params=["synthetic", "real"])
def speech(request):
    if request.param == "real":
        return audio.read(min(request.getfixturevalue("real_data").glob("librispeech/dev/*/*/*.ogg")))
    voice = min(request.getfixturevalue("tiny_corpus").iterdir())
    return np.concatenate([audio.read(path) for path in sorted(voice.glob("*.wav"))])


def recognize(model, samples):
    frames = log_mel([samples], model.config)
    return inference.recognize(model.classifier, model.recognizer, frames).phones.phone


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_of_the_same_speech_gives_the_same_phones(bundled_model, speech, copy, tmp_path):
    soundfile.write(tmp_path / "copy.wav", *COPIES[copy](speech), subtype="FLOAT")
    original, copied = (recognize(bundled_model, each) for each in (speech, audio.read(tmp_path / "copy.wav")))
    assert len(original) > 30
    assert protocols.choose("default", bundled_model.inventory).errors(original, copied) <= 0.08 * len(original)


@pytest.mark.parametrize(
    ("level", "samples"), [(0, 80), (0, 399), (0, 3000), (0, 160000), (1e-3, 8000), (1e-3, 160000)]
)
def test_zeros_of_any_length_and_steady_hiss_are_one_silence(bundled_model, samples, level):
    phones = recognize(bundled_model, level * normal(samples, dtype=np.float32))
    assert phones.tolist() == [bundled_model.inventory.silence]


@pytest.mark.parametrize("length", [0, 1, 2, 30])
def test_a_clip_shorter_than_the_context_gets_phones_for_all_its_frames(tiny_model, tiny_store, length):
    frames = tiny_store.frames[100:][:length]
    phones, confidences = inference.recognize(tiny_model.classifier, tiny_model.recognizer, frames)
    assert (phones.end - phones.start).sum() == length
    assert ((confidences >= 0) & (confidences <= 1)).all()


def test_a_long_recording_aligns_as_its_sentences_do(tiny_model, tiny_store):
    sentences = [u for u in tiny_store.utterances if u.speaker == tiny_model.provenance.train.speakers[0]] * 3
    transcript = AlignmentGraph([word for each in sentences for word in each.words], tiny_model.inventory)
    aligned = inference.align(tiny_model.classifier, transcript, np.concatenate([each.frames for each in sentences]))
    truth = np.concatenate([each.labels.states for each in sentences])
    assert np.mean(aligned.labels.states // 3 == truth // 3) > 0.6
    assert misfit(aligned, tiny_model.config.frames_per_second) is None


@pytest.mark.parametrize("job", ["recognize", "align"])
def test_memory_grows_with_length_by_little_more_than_the_features(tiny_model, tiny_store, job):
    def peak(copies):
        frames = np.tile(tiny_store.frames, (copies, 1))
        if job == "recognize":
            return peak_bytes(lambda: inference.recognize(tiny_model.classifier, tiny_model.recognizer, frames))
        transcript = AlignmentGraph([w for u in tiny_store.utterances for w in u.words] * copies, tiny_model.inventory)
        return peak_bytes(lambda: inference.align(tiny_model.classifier, transcript, frames))

    assert peak(3) - peak(1) < 4 * (2 * tiny_store.frames.nbytes)
