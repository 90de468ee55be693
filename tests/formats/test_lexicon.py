import pytest

from pipeline.base.errors import FormatError
from pipeline.formats import lexicon


def pronunciations(path):
    return {word: list(variants) for word, variants in lexicon.read(path).items()}


@pytest.mark.parametrize(
    "text",
    [
        ";;; old CMUdict\nread  R IY1 D\nread(1)  R EH1 D\n",
        "read R IY1 D # present\nread(2) R EH1 D\nread(3) R EH1 D\n",
        "read 1.0\tR IY1 D\nread 1e-05\tR EH1 D\n",
        "read 1 R IY1 D\nread 1 R EH1 D\n",
        "word,count,pronunciation\nread,2,R IY1 D\nread,,R EH1 D\nblank,1,\n",
        "read 1 R IY1 D\nread 0.5 R EH1 D\n",
        "read\t1\t0.1\t2.25\t1\tR IY1 D\nread\tR EH1 D\n",
    ],
)
def test_each_form(saved, text):
    assert pronunciations(saved(text)) == {"read": [("R", "IY1", "D"), ("R", "EH1", "D")]}


def test_symbols_that_look_like_markup(saved):
    text = "Öl\t2 l\ny 1\n#HASH h a S\n(1) w V n\nNew York\tn j u\n"
    assert pronunciations(saved(text)) == {
        "Öl": [("2", "l")],
        "y": [("1",)],
        "#HASH": [("h", "a", "S")],
        "(1)": [("w", "V", "n")],
        "New York": [("n", "j", "u")],
    }


@pytest.mark.parametrize(("text", "cause"), [("a ə\nb\n", "line 2: 'b' has no phones"), ("", "no pronunciations")])
def test_refusals(saved, text, cause):
    with pytest.raises(FormatError, match=cause):
        lexicon.read(saved(text))
