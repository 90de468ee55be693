import pytest

from pipeline.base.errors import CorpusError
from pipeline.words.corpus import WordOptions, read_word_corpus
from tests.corpus.builders import reasons, wav, write


def read(folder, names, **options):
    for name in names.split():
        wav(folder / f"{name}.wav", 0.1)
    return read_word_corpus(folder, WordOptions(**options))


def spoken(corpus):
    return [f"{clip.word} {clip.speaker}" for clip in corpus.clips]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("no_ann_0 yes_bob_0", ["no ann", "yes bob"]),
        ("fsdd/recordings/0_ann_0 fsdd/recordings/1_bob_0", ["0 ann", "1 bob"]),
        ("ann/no_ann_0 bob/yes_bob_0", ["no ann", "yes bob"]),
        ("no/no_ann_0 yes/yes_bob_0", ["no ann", "yes bob"]),
        ("no/0a7c_nohash_0 test/1b88_nohash_0 _background_noise_/hum", ["no 0a7c", "test 1b88"]),
        ("no/ann/1 yes/bob/1", ["no ann", "yes bob"]),
        ("no/1 yes/1", ["no None", "yes None"]),
        ("no_ann_0 no_bob_lee_0 turn_on_ann_0", ["no ann", "no bob_lee", "turn_on ann"]),
        ("Si\u0301_Ann_0 s\u00ed_ann_1", ["Sí Ann", "Sí Ann"]),
    ],
)
def test_words_and_speakers_come_from_names_or_folders(tmp_path, names, expected):
    assert spoken(read(tmp_path, names)) == expected


def test_names_that_could_be_read_two_ways_need_the_layout(tmp_path):
    with pytest.raises(CorpusError, match=r"could be 'no' or 'ann'.*--layout"):
        read(tmp_path, "no/ann_mic_0 yes/bob_mic_0")
    assert spoken(read(tmp_path, "", layout="folders")) == ["no ann", "yes bob"]


def test_files_that_do_not_fit_are_listed_and_stop_a_strict_reading(tmp_path):
    write(tmp_path / "yes_ann_1.wav", "text")
    corpus = read(tmp_path, "no_ann_0 yes_ann_0 a_b_c_d stray")
    assert spoken(corpus) == ["no ann", "yes ann"]
    assert all(name in reasons(corpus) for name in ("a_b_c_d", "stray", "yes_ann_1"))
    with pytest.raises(CorpusError, match="3 items"):
        read(tmp_path, "", strict=True)


def test_a_manifest_as_a_spreadsheet_saves_it_cuts_words_from_recordings(tmp_path):
    wav(tmp_path / "session.wav")
    write(
        tmp_path / "list.csv",
        "\ufeffFile;Word;Speaker;Start;End\r\nsession.wav;u;Ann;0;0,4\r\n;;;;\r\nsession.wav;dos;Ann;0,5;1\r\n",
    )
    corpus = read(tmp_path, "")
    assert [(clip.word, clip.start_s, clip.end_s) for clip in corpus.clips] == [("u", 0, 0.4), ("dos", 0.5, 1)]


def test_given_splits_are_kept(tmp_path):
    assert [clip.split for clip in read(tmp_path / "a", "test/no/a_1 train/up/b_1").clips] == ["test", "train"]
    write(tmp_path / "b/testing_list.txt", "no/a_nohash_0.wav\n")
    assert [clip.split for clip in read(tmp_path / "b", "no/a_nohash_0 up/b_nohash_0").clips] == ["test", "train"]


def test_split_folders_are_not_taken_for_words(tmp_path):
    clips = read(tmp_path, "data/testing/No/no_a_1 data/training/up/b_1 data/valid/up/c_1", layout="folders").clips
    assert [(clip.split, clip.word, clip.speaker) for clip in clips] == [
        ("test", "No", "a"),
        ("train", "up", "b"),
        ("dev", "up", "c"),
    ]


def test_takes_are_in_the_order_of_their_numbers(tmp_path):
    assert [clip.recording.name for clip in read(tmp_path, "a_b_10 a_b_9").clips] == ["a_b_9", "a_b_10"]
