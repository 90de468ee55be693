"""Word edges of conversations made from LibriSpeech, as loose subtitles and as calls with a channel per speaker.

The reference is the alignment of each sentence on its own. Name the part, `dev` or `test`.
"""

import itertools
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile
from workbench import LIBRISPEECH, SCRATCH, save

import pipeline
from pipeline import audio
from pipeline.corpus.reading import read_corpus

RATE = audio.SAMPLE_RATE
FOLDER = SCRATCH / "interviews"
TURNS, WORDS_PER_CUE, LOOSENESS_S, OVERLAP_S = 8, 7, 0.4, 1.5


def aligned(corpus: Path, **options: object) -> dict[str, dict[str | None, list[dict]]]:
    """The words of each recording, by speaker."""
    shutil.rmtree(FOLDER / "out", ignore_errors=True)
    pipeline.align(corpus, FOLDER / "out", format="json", **options)
    return {
        path.stem: {t["speaker"]: t["segments"] for t in json.loads(path.read_text())["tiers"] if t["name"] == "words"}
        for path in (FOLDER / "out").glob("*.json")
    }


def write(corpus: str, name: str, samples: np.ndarray, text: str) -> None:
    (FOLDER / corpus).mkdir(parents=True, exist_ok=True)
    soundfile.write(FOLDER / corpus / f"{name}.wav", samples, RATE, "FLOAT")
    (FOLDER / corpus / f"{name}.txt").write_text(text)


def conversations(part: str) -> list[list[tuple[str, np.ndarray, list[dict]]]]:
    """For each pair of speakers, their sentences in turn: who speaks, the samples and the words."""
    utterances = [each for each in read_corpus(LIBRISPEECH / part, for_alignment=True).utterances if each.end_s < 10]
    by_speaker = [list(own)[: TURNS // 2] for _, own in itertools.groupby(utterances, lambda each: each.speaker)]
    for each in itertools.chain(*by_speaker):
        write("alone", each.audio.stem, audio.read(each.audio), each.text)
    alone = aligned(FOLDER / "alone")
    return [
        [
            (who, audio.read(each.audio), alone[each.audio.stem][None])
            for pair in zip(first, second, strict=False)
            for who, each in zip("AB", pair, strict=True)
        ]
        for first, second in zip(by_speaker[::2], by_speaker[1::2], strict=False)
    ]


def placed(turns: list, gap_s: float) -> tuple[np.ndarray, list[tuple[str, list[tuple[float, float, str]]]]]:
    """Two channels, with `gap_s` between one turn's last word and the next one's first, and each turn's words."""
    channels, timed, reached_s = np.zeros((sum(len(samples) for _, samples, _ in turns) + 9 * RATE, 2)), [], 3.0
    own_end_s = dict.fromkeys("AB", 0.0)
    for who, samples, words in turns:
        first = round((max(reached_s + gap_s, own_end_s[who] + 0.5) - words[0]["start_s"]) * RATE)
        channels[first : first + len(samples), "AB".index(who)] += samples
        timed.append((who, [(w["start_s"] + first / RATE, w["end_s"] + first / RATE, w["label"]) for w in words]))
        reached_s = own_end_s[who] = timed[-1][1][-1][1]
    return channels, timed


def rows(cues: list[tuple[str, float, float, str]]) -> str:
    return "".join(f"{who}\t{start_s:.3f}\t{end_s:.3f}\t{text}\n" for who, start_s, end_s, text in cues)


def webvtt(cues: list[tuple[str, float, float, str]]) -> str:
    def clock(seconds: float) -> str:
        return f"{int(seconds) // 60:02}:{round(seconds, 3) % 60:06.3f}"

    return "WEBVTT\n\n" + "".join(f"{clock(a)} --> {clock(b)}\n<v {who}>{text}\n\n" for who, a, b, text in cues)


def agreement(found: dict, truth: dict) -> dict[str, float]:
    """A word that has no times counts as outside the tolerance, and so do the others of its speaker."""
    errors_s = []
    for name, timed in truth.items():
        for who in "AB":
            expected = np.array([word[:2] for own, words in timed if own == who for word in words])
            edges = np.array([(word["start_s"], word["end_s"]) for word in found[name].get(who, [])])
            errors_s.append(np.abs(edges - expected) if edges.shape == expected.shape else expected * np.inf)
    errors_ms = 1000 * np.concatenate(errors_s)
    return {"words": len(errors_ms), "within_50_ms": round(100 * (errors_ms <= 50).mean(), 1)}


def main(part: str) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    rng, talks, calls = np.random.default_rng(0), {}, {}
    for number, turns in enumerate(conversations(part)):
        name = f"talk{number}"
        channels, talks[name] = placed(turns, 0.3)
        cues = [
            (who, words[at : at + WORDS_PER_CUE])
            for who, words in talks[name]
            for at in range(0, len(words), WORDS_PER_CUE)
        ]
        edges_s = np.array([words[0][0] for _, words in cues] + [cues[-1][1][-1][1]])
        edges_s = np.sort(edges_s + rng.uniform(-LOOSENESS_S, LOOSENESS_S, len(edges_s)))
        loose = [
            (who, start_s, end_s, " ".join(word[2] for word in words))
            for (who, words), (start_s, end_s) in zip(cues, itertools.pairwise(edges_s), strict=True)
        ]
        write("subtitles", name, channels.sum(axis=1), webvtt(loose))
        write("cut at the cues", name, channels.sum(axis=1), rows(loose))

        channels, calls[name] = placed(turns, -OVERLAP_S)
        spans = [(who, w[0][0] - 0.1, w[-1][1] + 0.1, " ".join(word[2] for word in w)) for who, w in calls[name]]
        write("calls", name, channels @ [[1, 0.1], [0.1, 1]], rows(spans))
        write("calls mixed", name, channels.sum(axis=1), rows(spans))
    truths = {"subtitles": talks, "cut at the cues": talks, "calls": calls, "calls mixed": calls}
    save(
        "interviews",
        {"part": part} | {name: agreement(aligned(FOLDER / name), truth) for name, truth in truths.items()},
    )


main(sys.argv[1] if sys.argv[1:] else "test")
