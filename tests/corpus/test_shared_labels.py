from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.reading import read_corpus
from tests.corpus.builders import CAT, CAT_PHONES, evenly, htk, labelled, phones, wav, write


def test_a_corpus_does_not_take_the_labels_of_another_corpus_with_the_same_stems(tmp_path):
    wav(tmp_path / "one/ann/s1.wav")
    write(tmp_path / "labels/ann/s1.lab", htk(CAT))
    labelled(tmp_path / "two/bob", "s1", evenly("N OW1"), seconds=0.2)
    options = CorpusOptions(labels=(tmp_path / "labels",))
    assert phones(read_corpus(tmp_path / "one", options, sharing_labels=[tmp_path / "two"])) == CAT_PHONES
    assert phones(read_corpus(tmp_path / "two", options, sharing_labels=[tmp_path / "one"])) == ["n", "ow"]


def test_labels_may_serve_only_one_of_the_corpora(tmp_path):
    wav(tmp_path / "one/a.wav")
    labelled(tmp_path / "two", "b")
    options = CorpusOptions(labels=(write(tmp_path / "labels/a.lab", htk(CAT)),))
    assert phones(read_corpus(tmp_path / "two", options, sharing_labels=[tmp_path / "one"])) == CAT_PHONES
