"""Small corpora on disk, and plain views of what is read from them."""

import numpy as np
import soundfile

from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.reading import read_corpus

CAT = [(0.0, 0.2, "sil"), (0.2, 0.3, "K"), (0.3, 0.4, "AE1"), (0.4, 0.5, "T"), (0.5, 1.0, "sil")]
CAT_PHONES = ["sil", "k", "ae", "t", "sil"]
LEXICON = "the DH AH0\nthe(2) DH IY0\ncat K AE1 T\nsat S AE1 T\nyes Y EH1 S\nno N OW1\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def wav(path, seconds=1.0, *, channels=1, rate=16000):
    """Faint, steady noise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.001, (round(seconds * rate), channels)), rate)
    return path


def evenly(labels, step=0.1, start=0.0):
    return [(round(start + i * step, 6), round(start + (i + 1) * step, 6), x) for i, x in enumerate(labels.split())]


def textgrid(path, *tiers, seconds=1.0):
    """Each tier is a name and its intervals."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', f"0 {seconds} <exists> {len(tiers)}"]
    for name, intervals in tiers:
        lines.append(f'"IntervalTier" "{name}" 0 {seconds} {len(intervals)}')
        lines += [f'{start} {end} "{label}"' for start, end, label in intervals]
    return write(path, "\n".join(lines) + "\n")


def htk(intervals):
    return "".join(f"{round(start * 1e7)} {round(end * 1e7)} {label}\n" for start, end, label in intervals)


def mlf(entries):
    return "#!MLF!#\n" + "".join(f'"*/{name}.lab"\n{htk(rows)}.\n' for name, rows in entries.items())


def ctm(entries):
    return "".join(f"{name} 1 {a} {b - a:.4f} {label}\n" for name, rows in entries.items() for a, b, label in rows)


def labelled(folder, name="x", intervals=CAT, seconds=1.0):
    wav(folder / f"{name}.wav", seconds)
    write(folder / f"{name}.lab", htk(intervals))


def transcribed(folder, name="x", text="the cat", seconds=1.0):
    wav(folder / f"{name}.wav", seconds)
    write(folder / f"{name}.txt", text)


def read(path, *, inventory=None, for_alignment=False, **options):
    return read_corpus(path, CorpusOptions(**options), inventory=inventory, for_alignment=for_alignment)


def read_words(path, lexicon=LEXICON, **options):
    """Read with a small lexicon, which loads much faster than CMUdict."""
    folder = path if path.is_dir() else path.parent
    return read(path, lexicon=write(folder / "lexicon.dict", lexicon), **options)


def phones(corpus, index=0):
    """Ignored stretches show as None."""
    return [corpus.inventory.phones[p] if p >= 0 else None for p in corpus.utterances[index].times.phone]


def edges(corpus, index=0):
    times = corpus.utterances[index].times
    return [(round(a, 6), round(b, 6)) for a, b in zip(times.start_s.tolist(), times.end_s.tolist(), strict=True)]


def spellings(corpus, index=0):
    return [word.spelling for word in corpus.utterances[index].words]


def pronunciations(corpus, index=0):
    names = corpus.inventory.phones
    words = corpus.utterances[index].words
    return [[" ".join(names[p] for p in variant) for variant in word.pronunciations] for word in words]


def field(corpus, name):
    return [getattr(utterance, name) for utterance in corpus.utterances]


def notes(corpus):
    return "\n".join(corpus.findings.notes)


def reasons(corpus):
    return "\n".join(f"{item}: {reason}" for item, reason in corpus.findings.left_out)
