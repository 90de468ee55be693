"""Every command and Python entry point, each in a process of its own, on inputs that nothing was tuned on.

size.py has ten times the usual corpus. The peer needs `pip install pocketsphinx`, and is left out without it.
"""

import importlib.util
import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from workbench import DATA, LIBRISPEECH, SCRATCH, phonepipe, save, timed

from pipeline import audio
from pipeline.corpus.reading import read_corpus

INPUTS, OUTPUT = SCRATCH / "wide-inputs", SCRATCH / "wide-output"
DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
WORD = INPUTS / "one word" / "7_theo_3.flac"
TEN_MINUTES = INPUTS / "ten minutes"
DIGITS = DATA / "digits/english"

POCKETSPHINX = """
import sys, pathlib, pocketsphinx, soundfile, soxr
phones = pocketsphinx.get_model_path("en-us/en-us-phone.lm.bin")
decoder = pocketsphinx.Decoder(allphone=phones, lm=None, lw=2.0, beam=1e-10, pbeam=1e-10, loglevel="FATAL")
for path in pathlib.Path(sys.argv[1]).rglob("*.flac"):
    samples, rate = soundfile.read(path, dtype="int16", always_2d=True)
    decoder.start_utt()
    decoder.process_raw(soxr.resample(samples[:, 0].copy(), rate, 16000).tobytes(), full_utt=True)
    decoder.end_utt()
"""
CALLS = {
    "import": "pass",
    "load": "pipeline.load()",
    "transcribe, one word": "pipeline.load().transcribe(word)",
    "posteriors, one word": "pipeline.load().posteriors(word)",
    "align, one word": "pipeline.load().align(word, 'seven')",
    "transcribe, 1,200 words in turn": "model = pipeline.load(); [model.transcribe(clip) for clip in clips]",
    "align, 1,200 words in turn": "model = pipeline.load(); [model.align(clip, 'eight') for clip in clips]",
    "recognize, 1,200 words in turn": "model = pipeline.load_words(words); [model.recognize(clip) for clip in clips]",
    "LogMel and MlpClassifier, 1,200 words": "from pipeline.estimators import *; "
    "MlpClassifier().fit(LogMel().fit_transform(clips), [clip.name[0] for clip in clips])",
    "ContextDct, 1,200 words": "from pipeline.estimators import *; ContextDct().fit_transform(clips)",
}
"""The other functions are the ones that the commands call."""


def make_inputs() -> None:
    """Each folder is a corpus with transcripts."""

    def write(path: Path, samples: np.ndarray, rate: int, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, rate)
        path.with_suffix(".txt").write_text(text)

    def text_of(utterances: list) -> str:
        return " ".join(word.spelling for each in utterances for word in each.words)

    for clip in DIGITS.iterdir():
        samples, rate = soundfile.read(clip)
        name = DIGIT_NAMES[int(clip.name[0])]
        for gain in (1, 0.5):
            write(INPUTS / "2,400 tiny files" / f"{gain}" / clip.name, gain * samples, rate, name)
        if clip.name == WORD.name:
            write(WORD, samples, rate, name)
    utterances = read_corpus(LIBRISPEECH / "test", for_alignment=True).utterances
    speech = [audio.read(each.recording.path) for each in utterances]
    write(INPUTS / "one file of 72 minutes" / "long.flac", np.concatenate(speech), 16000, text_of(utterances))
    wide = soxr.resample(np.concatenate(speech[::30]), 16000, 48000) / 2
    write(INPUTS / "48 kHz stereo" / "stereo.flac", np.c_[wide, wide / 2], 48000, text_of(utterances[::30]))
    for each, samples in zip(utterances[::7], speech[::7], strict=True):
        write(TEN_MINUTES / each.speaker / f"{each.recording.path.stem}.flac", samples, 16000, text_of([each]))


def cost(*arguments: object, output: str = "any") -> dict[str, float]:
    shutil.rmtree(OUTPUT / output, ignore_errors=True)
    return phonepipe(*arguments, "-o", OUTPUT / output).cost()


def on_each_input() -> dict[str, object]:
    result = {}
    for corpus in sorted(INPUTS.iterdir()):
        costs = {command: cost(command, corpus) for command in ("transcribe", "posteriors", "align", "prepare")}
        if importlib.util.find_spec("pocketsphinx") and corpus.name in ("one word", "48 kHz stereo"):
            costs["pocketsphinx"] = timed([sys.executable, "-c", POCKETSPHINX, corpus]).cost()
        seconds = sum(audio.inspect(path).duration_s for path in audio.find_audio(corpus))
        result[corpus.name] = {"audio_seconds": round(seconds, 1), **costs}
    return result


def other_commands() -> dict[str, object]:
    store, run, words = OUTPUT / "run/store", OUTPUT / "run", OUTPUT / "words"
    (OUTPUT / "english.onnx").unlink(missing_ok=True)
    return {
        "--help": phonepipe("--help").cost(),
        "demo": cost("demo"),
        "run, ten minutes": cost("run", TEN_MINUTES, output="run"),
        "score, ten minutes": phonepipe("score", run, store).cost(),
        "export": phonepipe("export", "-o", OUTPUT / "english.onnx").cost(),
        "words train, 1,200 words": cost("words", "train", DIGITS, output="words"),
        "words recognize, one word": phonepipe("words", "recognize", WORD, "--model", words).cost(),
        "words recognize, 1,200 words": phonepipe("words", "recognize", DIGITS, "--model", words).cost(),
        "compare, 1,200 words, 72 runs": cost("compare", DIGITS, "--optimizer=sgd", "--optimizer=adamw"),
    }


def python_calls() -> dict[str, object]:
    given = "import pipeline, pathlib, sys; word, digits, words = map(pathlib.Path, sys.argv[1:])"
    given += "; clips = [*digits.iterdir()]"
    paths = (WORD, DIGITS, OUTPUT / "words")
    return {name: timed([sys.executable, "-c", f"{given}; {call}", *paths]).cost() for name, call in CALLS.items()}


if sys.argv[1:] == ["inputs"]:
    make_inputs()
else:
    if not INPUTS.exists():
        timed([sys.executable, __file__, "inputs"])  # A child's peak memory starts at its parent's.
    phonepipe("align", WORD.parent, "-o", OUTPUT / "warm-up", "--overwrite")  # Compiles the kernels.
    save("everything", {"inputs": on_each_input(), "commands": other_commands(), "python": python_calls()})
