import json

import pytest

from pipeline import prepare
from pipeline.base.errors import CorpusError, SettingError
from pipeline.store.store import open_store
from tests.corpus.builders import field, labelled, read, write


def attributes(path, **options):
    return field(read(path, **options), "attributes")


def test_further_columns_of_a_manifest(tmp_path):
    labelled(tmp_path, "a"), labelled(tmp_path, "b")
    manifest = write(tmp_path / "all.csv", "path,speaker,Gender,Age Group\na.wav,ann,f,20s\nb.wav,bob,m,\n")
    assert attributes(manifest) == [{"gender": "f", "age_group": "20s"}, {"gender": "m"}]
    table = write(tmp_path / "who.tsv", "file\tspeaker\tgender\nb.wav\tcy\tx\n")
    corpus = read(manifest, speakers=str(table))
    assert (corpus.utterances[1].speaker, corpus.utterances[1].attributes) == ("cy", {"gender": "x"})


def test_kaldis_speaker_files(tmp_path):
    labelled(tmp_path, "a"), labelled(tmp_path, "b")
    files = {"wav.scp": "a a.wav\nb b.wav", "utt2spk": "a ann\nb bob", "spk2gender": "ann f\nbob m", "spk2age": "bob 9"}
    for name, text in files.items():
        write(tmp_path / name, text)
    assert attributes(tmp_path) == [{"gender": "f"}, {"gender": "m", "age": "9"}]


def test_lhotses_gender_and_custom_fields(tmp_path):
    labelled(tmp_path, "a")
    recording = {"id": "a", "sources": [{"type": "file", "channels": [0], "source": "a.wav"}]}
    supervision = {"id": "a", "recording_id": "a", "start": 0, "duration": 1, "gender": "f"}
    write(tmp_path / "recordings.jsonl", json.dumps(recording))
    write(tmp_path / "supervisions.jsonl", json.dumps(supervision | {"custom": {"Age": 31, "ivector": [1, 2]}}))
    assert attributes(tmp_path) == [{"gender": "f", "age": "31"}]


def test_librispeechs_readers(tmp_path):
    labelled(tmp_path / "dev-clean/19/198", "19-198-0000")
    write(tmp_path / "SPEAKERS.TXT", ";ID  |SEX| SUBSET\n19   | F | dev-clean | 25.19 | Ann\n60   | M | x | 1 | |B|\n")
    assert attributes(tmp_path) == attributes(tmp_path / "dev-clean") == [{"gender": "F"}]


def test_timits_folders(tmp_path):
    labelled(tmp_path / "dr3/mabc0", "sx1")
    assert attributes(tmp_path) == [{"gender": "M", "dialect": "DR3"}]


@pytest.mark.parametrize("text", ["speaker,group\n1,2\n2,2\nANN,1\n", "group,speaker\n2,1\n2,2\n1,ANN\n"])
def test_a_table_of_speakers_alone_whose_values_are_also_folders(tmp_path, text):
    for speaker in ("1", "2", "ann"):
        labelled(tmp_path / "corpus" / speaker)
    corpus = read(tmp_path / "corpus", speakers=str(write(tmp_path / "who.csv", text)))
    assert field(corpus, "speaker") == ["1", "2", "ann"]
    assert [each["group"] for each in field(corpus, "attributes")] == ["2", "2", "1"]


def test_two_values_for_one_speaker_are_refused(tmp_path):
    labelled(tmp_path / "corpus/ann")
    table = write(tmp_path / "who.csv", "speaker,age\nann,3\nann,4\n")
    with pytest.raises(SettingError, match="line 3: the age of ann is both 3 and 4"):
        read(tmp_path / "corpus", speakers=str(table))


def test_an_edited_attribute_reaches_the_store_and_leaves_its_digest(tmp_path):
    labelled(tmp_path / "corpus/ann")
    table = write(tmp_path / "who.csv", "speaker,age\nann,34\n")
    arguments = tmp_path / "corpus", tmp_path / "store"
    first = prepare(*arguments, speakers=table).store
    assert first.utterances[0].attributes == {"age": "34"}
    write(table, "speaker,age\nann,7\n")
    with pytest.raises(CorpusError, match="stale"):
        open_store(first.path)
    for store in (prepare(*arguments, speakers=table).store, open_store(first.path)):
        assert (store.digest, store.utterances[0].attributes) == (first.digest, {"age": "7"})
