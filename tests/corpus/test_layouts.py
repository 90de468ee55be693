import gzip
import json
from pathlib import PurePosixPath
from unicodedata import normalize

import pytest

from pipeline.base.errors import CorpusError, FormatError, SettingError
from pipeline.corpus.layouts import list_corpus
from pipeline.corpus.layouts.published import CORE_TEST_SPEAKERS, DEV_SPEAKERS
from pipeline.corpus.paths import CorpusPath
from tests.corpus.builders import (
    CAT,
    CAT_PHONES,
    ctm,
    edges,
    field,
    htk,
    labelled,
    notes,
    phones,
    read,
    read_words,
    reasons,
    spellings,
    wav,
    write,
)


def spans(corpus):
    return [(u.recording.name, u.start_s, u.end_s, u.speaker) for u in corpus.utterances]


def test_folders_with_awkward_names_and_litter(tmp_path):
    for speaker in ("Núria P", "李"):
        labelled(tmp_path / speaker, "take 1.b")
        write(tmp_path / speaker / "._take 1.b.wav", "litter")
        write(tmp_path / speaker / ".DS_Store", "litter")
    corpus = read(tmp_path)
    assert field(corpus, "name") == ["Núria P/take 1.b", "李/take 1.b"]
    assert field(corpus, "speaker") == ["Núria P", "李"]
    assert corpus.findings.left_out == []


def test_one_recording(tmp_path):
    labelled(tmp_path)
    labelled(tmp_path, "y")
    corpus = read(tmp_path / "x.wav")
    assert (field(corpus, "name"), phones(corpus)) == (["x"], CAT_PHONES)


def test_bad_audio_copies_and_orphans_are_named(tmp_path):
    labelled(tmp_path)
    wav(tmp_path / "x.ogg")
    write(tmp_path / "text.wav", "not audio at all")
    write(tmp_path / "lost.lab", htk(CAT))
    corpus = read(tmp_path)
    assert [u.recording.path.name for u in corpus.utterances] == ["x.wav"]
    assert [PurePosixPath(item).name for item, _ in corpus.findings.left_out] == ["text.wav"]
    assert "copy" in corpus.findings.passed_over[tmp_path / "x.ogg"]
    assert "No recording has the stem of lost.lab" in notes(corpus)


def test_nothing_usable(tmp_path):
    with pytest.raises(CorpusError, match="no such file"):
        read(tmp_path / "missing")
    with pytest.raises(CorpusError, match="found no recordings"):
        read(tmp_path)
    wav(tmp_path / "x.wav")
    write(tmp_path / "all.ctm", ctm({"x": CAT}))
    with pytest.raises(CorpusError, match=r"(?s)x.wav: has no labels.*--labels names them: all.ctm"):
        read(tmp_path)


def test_channels_count_from_one(tmp_path):
    labelled(tmp_path)
    wav(tmp_path / "x.wav", channels=2)
    assert read(tmp_path, channel=2).utterances[0].recording.channel == 1
    with pytest.raises(CorpusError, match="has no channel 3"):
        read(tmp_path, channel=3)
    with pytest.raises(SettingError, match="counted from 1"):
        read(tmp_path, channel=0)


def test_librispeech(tmp_path):
    for part, speaker in (("dev-clean", 84), ("train-clean-100", 19)):
        chapter = tmp_path / "LibriSpeech" / part / str(speaker) / "7"
        wav(chapter / f"{speaker}-7-0000.flac")
        write(chapter / f"{speaker}-7.trans.txt", f"{speaker}-7-0000 THE CAT\n")
    corpus = read_words(tmp_path)
    assert (field(corpus, "speaker"), field(corpus, "split")) == (["84", "19"], ["dev", "train"])
    assert spellings(corpus) == ["THE", "CAT"]


def timit_sentence(folder, name, case=str.upper, audio=(".wav",)):
    for suffix in audio:
        wav(folder / (case(name + ".wav") + suffix.removeprefix(".wav")), 0.1)
    write(folder / case(f"{name}.phn"), "0 800 h#\n800 1600 aa\n")


@pytest.mark.parametrize("case", [str.upper, str.lower])
@pytest.mark.parametrize("audio", [(".wav",), (".wav", ".wav.wav"), (".wav.wav",)])
def test_timit_has_one_utterance_per_sentence(tmp_path, case, audio):
    folder = tmp_path / "data" / case("train/dr1/fcjf0")
    timit_sentence(folder, "sa1", case, audio)
    write(folder / case("sa1.txt"), "0 1600 The cat-cat.\n")
    corpus = read_words(tmp_path)
    assert (field(corpus, "name"), field(corpus, "speaker")) == (
        ["data/" + case("train/dr1/fcjf0/sa1")],
        [case("fcjf0")],
    )
    assert (phones(corpus), spellings(corpus)) == (["sil", "aa"], ["The", "cat", "cat."])
    assert corpus.findings.left_out == []


def test_full_timit_gets_its_standard_split(tmp_path):
    assert (len(DEV_SPEAKERS), len(CORE_TEST_SPEAKERS)) == (50, 24)
    for speaker in [*DEV_SPEAKERS, *CORE_TEST_SPEAKERS, "mxxx0"]:
        timit_sentence(tmp_path / "TEST" / "DR1" / speaker.upper(), "sx1")
    for sentence in ("sa1", "si2"):
        timit_sentence(tmp_path / "TRAIN" / "DR1" / "FCJF0", sentence)
    corpus = read(tmp_path)
    speakers = {
        s: sorted(u.speaker.lower() for u in corpus.utterances if u.split == s) for s in set(field(corpus, "split"))
    }
    assert speakers == {"train": ["fcjf0"], "dev": sorted(DEV_SPEAKERS), "test": sorted(CORE_TEST_SPEAKERS)}
    assert "standard split" in corpus.findings.passed_over[tmp_path / "TRAIN/DR1/FCJF0/SA1.WAV"]


@pytest.fixture
def kaldi_folder(tmp_path):
    wav(tmp_path / "audio" / "a.flac", 3)
    folder = tmp_path / "data" / "train"
    write(folder / "wav.scp", "007\tflac -c -d -s audio/a.flac |\n")
    write(folder / "segments", "01 007 0 1\n02 007 2 -1\n")
    write(folder / "text", "01 the cat\n02 yes\n")
    write(folder / "utt2spk", "01 ann\n02 bob\n")
    return folder


def test_kaldi(kaldi_folder):
    corpus = read_words(kaldi_folder)
    assert spans(corpus) == [("007", 0, 1, "ann"), ("007", 2, 3, "bob")]
    assert (field(corpus, "name"), spellings(corpus, 1)) == (["01", "02"], ["yes"])
    assert corpus.findings.mended.total() == 1


@pytest.mark.parametrize("entries", [{"02": CAT}, {"007": [(a + 2, b + 2, x) for a, b, x in CAT]}])
def test_labels_may_count_from_the_segment_or_the_recording(kaldi_folder, entries):
    corpus = read_words(kaldi_folder, labels=(write(kaldi_folder / "a.ctm", ctm(entries)),))
    assert phones(corpus, 1) == CAT_PHONES
    assert edges(corpus, 1) == [(start, end) for start, end, _ in CAT]


def test_kaldi_faults_are_named_and_commands_never_run(kaldi_folder, tmp_path):
    write(kaldi_folder / "wav.scp", f"007 audio/a.flac\n008 touch {tmp_path}/ran |\n009 gone.wav\n")
    write(kaldi_folder / "segments", "01 007 0 1\n02 007 2 9\n03 008 0 1\n04 009 0 1\n05 007 1 1\n")
    corpus = read_words(kaldi_folder)
    assert field(corpus, "name") == ["01"]
    for reason in ("02: runs from 2 to 9 s, but the audio lasts 3 s", "is never run", "'gone.wav' is not in"):
        assert reason in reasons(corpus)
    assert corpus.findings.mended == {"zero-length segments dropped": 1}
    assert not (tmp_path / "ran").exists()


def test_kaldi_directories_are_splits(kaldi_folder, tmp_path):
    wav(tmp_path / "audio" / "b.wav")
    for folder in ("test", "local", "train/split2/1"):
        write(tmp_path / "data" / folder / "wav.scp", "../007 audio/b.wav\n")
        write(tmp_path / "data" / folder / "text", "../007 no\n")
    corpus = read_words(tmp_path)
    assert field(corpus, "split") == ["test", "train", "train"]
    assert corpus.utterances[0].recording.name == "data/test/007"


def test_lhotse(tmp_path):
    for split in ("dev", "train"):
        wav(tmp_path / f"{split}.wav", 2, channels=2)
        recording = {"id": split, "sources": [{"type": "file", "channels": [0, 1], "source": f"{split}.wav"}]}
        supervisions = [
            {
                "id": f"{split}{n}",
                "recording_id": split,
                "start": 0.5,
                "duration": 1,
                "channel": n,
                "text": "yes",
                "speaker": f"{split}-{n}",
            }
            for n in (0, 1)
        ]
        write(tmp_path / "m" / f"a_recordings_{split}.jsonl.gz", "").write_bytes(
            gzip.compress(json.dumps(recording).encode())
        )
        (tmp_path / "m" / f"a_supervisions_{split}.jsonl.gz").write_bytes(
            gzip.compress("\n".join(map(json.dumps, supervisions)).encode())
        )
    corpus = read_words(tmp_path / "m")
    assert spans(corpus)[:2] == [("dev", 0.5, 1.5, "dev-0"), ("dev-2", 0.5, 1.5, "dev-1")]
    assert [u.recording.channel for u in corpus.utterances] == [0, 1, 0, 1]
    assert field(corpus, "split") == ["dev", "dev", "train", "train"]
    for kind in ("recordings", "supervisions"):
        assert field(read_words(tmp_path / "m" / f"a_{kind}_dev.jsonl.gz"), "name") == ["dev0", "dev1"]


@pytest.mark.parametrize(
    "manifest",
    [
        "audio,start,end,speaker,text\nsub/a.wav,0.5,1.25,007,the cat\nsub/a.wav,2,3,008,yes\n",
        "\ufeffFile Name;Start (s);End (s);Speaker ID;Transcript\r\n;;;;\r\n"
        "sub\\a.wav;0,5;1,25;007;the cat\r\n\r\nsub\\a.wav;2;3;008;yes\r\n",
        "path,offset,duration,spk,sentence\nsub/a,0.5,0.75,007,the cat\nsub/a,2,1,008,yes\n",
        "path,onset,offset,talker,text\nsub/a.wav,0.5,1.25,007,the cat\nsub/a.wav,2,3,008,yes\n",
    ],
)
def test_manifests_as_people_save_them(tmp_path, manifest):
    wav(tmp_path / "sub" / "a.wav", 3)
    for path in (write(tmp_path / "list.csv", manifest), tmp_path):
        corpus = read_words(path)
        assert spans(corpus) == [("sub/a", 0.5, 1.25, "007"), ("sub/a", 2, 3, "008")]
        assert spellings(corpus) == ["the", "cat"]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("name,text\na,yes\n", "column headed `audio`"),
        ("audio,start_ms,end_ms,text\na.wav,0,9,no\n", "in seconds"),
        ("audio,start,duration_ms,text\na.wav,0,9,no\n", "in seconds"),
    ],
)
def test_unclear_manifests_are_refused(tmp_path, manifest, message):
    with pytest.raises(CorpusError, match=message):
        read(write(tmp_path / "list.csv", manifest))


def test_manifest_rows_are_checked_one_by_one(tmp_path):
    wav(tmp_path / "elsewhere" / "a.wav")
    rows = "../elsewhere/a.wav,=1+1,yes\nb.wav,x,no\n../elsewhere/a.wav,y,no\n"
    corpus = read_words(write(tmp_path / "lists" / "list.csv", "audio,speaker,text\n" + rows))
    assert spans(corpus) == [("a", 0, 1, "=1+1")]
    assert "line 3: the audio file 'b.wav'" in reasons(corpus)
    assert "line 4: the same audio as" in reasons(corpus)


def test_common_voice(tmp_path):
    rows = {split: f'id-{split}\t{split}.mp3\t"yes\t2\n' for split in ("dev", "test", "train")}
    for split in rows:
        wav(tmp_path / "clips" / f"{split}.mp3")
    for name, body in {**rows, "validated": "".join(rows.values()), "invalidated": rows["dev"]}.items():
        write(tmp_path / f"{name}.tsv", "client_id\tpath\tsentence\tup_votes\n" + body)
    corpus = read_words(tmp_path)
    assert field(corpus, "split") == ["dev", "test", "train"]
    assert field(corpus, "speaker") == ["id-dev", "id-test", "id-train"]
    assert corpus.findings.left_out == []


def test_an_empty_start_is_not_zero(tmp_path):
    wav(tmp_path / "a.wav")
    with pytest.raises(CorpusError, match="line 2: the row has an end but no start"):
        read(write(tmp_path / "list.csv", "audio,start,end,text\na.wav,,0.9,yes\n"))


def listed(path):
    """Each entry's audio, text, speaker and split, and the findings."""
    corpus = CorpusPath(path)
    entries = list_corpus(corpus).utterances
    return [(e.audio.relative_to(corpus.root).as_posix(), e.text, e.speaker, e.split) for e in entries], corpus.findings


@pytest.mark.parametrize(
    "row", ["a.wav,The cat, it sat,", "a.wav,The cat, it sat", "a.wav,The cat,it sat,", "a.wav,Yes, no, yes,Bob"]
)
@pytest.mark.parametrize("repeats", [1, 3])
def test_an_unquoted_comma_costs_only_its_row(tmp_path, row, repeats):
    for name in "abcd":
        wav(tmp_path / f"{name}.wav")
    rows = f"{row}\n" * repeats + 'b.wav,"Yes, no",Ann\nc.wav,No, Ann\nd.wav, No\n'
    entries, findings = listed(write(tmp_path / "m.csv", f"file,text,speaker\n{rows}"))
    assert entries == [("b.wav", "Yes, no", "Ann", None), ("c.wav", "No", "Ann", None), ("d.wav", "No", None, None)]
    assert [item.rpartition(" ")[2] for item, _ in findings.left_out] == [str(2 + n) for n in range(repeats)]


def test_a_separator_may_end_every_row(tmp_path):
    wav(tmp_path / "a.wav")
    entries, _ = listed(write(tmp_path / "m.csv", "file,text,speaker\na.wav,Yes,Ann,\n"))
    assert entries == [("a.wav", "Yes", "Ann", None)]


def test_ljspeech(tmp_path):
    for number in (1, 2):
        wav(tmp_path / "LJSpeech-1.1" / "wavs" / f"LJ001-000{number}.wav")
    rows = 'LJ001-0001|"Yes, 1 cat; no|"Yes, one cat; no\nLJ001-0002|Stop|Stop\n'
    write(tmp_path / "LJSpeech-1.1" / "metadata.csv", rows)
    entries, _ = listed(tmp_path)
    assert [entry[1:3] for entry in entries] == [('"Yes, one cat; no', "LJ"), ("Stop", "LJ")]


@pytest.mark.parametrize(
    "rows", ["a|1 cat|one cat|\n||\n", 'sep=|\n"a"|"1 cat"|"one cat"\n', "a|one cat\n", "wavs/a.wav|one cat|\n"]
)
def test_ljspeech_rows_as_other_programs_save_them(tmp_path, rows):
    wav(tmp_path / "wavs" / "a.wav")
    entries, findings = listed(write(tmp_path / "metadata.csv", rows))
    assert (entries, findings.left_out) == ([("wavs/a.wav", "one cat", None, None)], [])


def test_other_columns_without_a_header_are_not_guessed(tmp_path):
    with pytest.raises(FormatError, match="add a header"):
        listed(write(tmp_path / "metadata.csv", "a|the cat|ann\nb|yes|bob\n"))


def test_sphinx(tmp_path):
    for name in ("one/ann/a", "one/ann/b", "one/ann/c", "two/bob/a", "two/bob/z"):
        wav(tmp_path / "wav" / f"{name}.wav")
    lists = {
        "x_train": ("one/ann/a\none/ann/b\none/ann/c\n", "NO (c)\n<s> THE(2) CAT </s> (a)\n"),
        "x_test": ("two/bob/a\n", "YES (a)\n"),
        "x_all": ("two/bob/a\ntwo/bob/z\n", "YES (a)\nNO (z)\n"),
    }
    for name, (file_ids, transcription) in lists.items():
        write(tmp_path / "etc" / f"{name}.fileids", file_ids)
        write(tmp_path / "etc" / f"{name}.transcription", transcription)
    entries, findings = listed(tmp_path)
    assert entries == [
        ("wav/two/bob/a.wav", "YES", "bob", "test"),
        ("wav/one/ann/a.wav", "THE CAT", "ann", "train"),
        ("wav/one/ann/c.wav", "NO", "ann", "train"),
    ]
    assert ["one/ann/b" in reason for _, reason in findings.left_out] == [True]
    assert {path.name for path in findings.passed_over} == {"x_all.fileids", "z.wav"}


def test_voxforge(tmp_path):
    for folder, kind in (("ann-b-20080416-abc", "wav"), ("ann-b-20090101-xyz", "flac"), ("val-20100101-q", "wav")):
        wav(tmp_path / folder / kind / f"a1.{kind}")
        write(tmp_path / folder / "etc" / "PROMPTS", f"{folder}/mfc/a1 THE CAT\n{folder}/mfc/a2 YES\n")
    entries, findings = listed(tmp_path)
    assert [entry[1:] for entry in entries] == [("THE CAT", name, None) for name in ("ann-b", "ann-b", "val")]
    assert len(findings.left_out) == 3


def test_common_voice_spontaneous_speech(tmp_path):
    wav(tmp_path / "audios" / "s-0.mp3")
    header = "client_id\taudio_id\taudio_file\tduration_ms\tprompt\ttranscription\tsplit\n"
    write(tmp_path / "ss-corpus-en.tsv", f"{header}c\t0\ts-0.mp3\t1000\tWell?\tYes\ttest\n")
    write(tmp_path / "ss-reported-audios-en.tsv", "client_id\taudio_file\treason\nc\ts-0.mp3\tother\n")
    assert listed(tmp_path)[0] == [("audios/s-0.mp3", "Yes", "c", "test")]


@pytest.mark.parametrize(("in_manifest", "folder_form", "file_form"), [("NFC", "NFC", "NFD"), ("NFD", "NFC", "NFC")])
def test_composed_and_decomposed_names_match(tmp_path, in_manifest, folder_form, file_form):
    audio = wav(tmp_path / normalize(folder_form, "Núria") / normalize(file_form, "café.wav"))
    write(tmp_path / "m.csv", normalize(in_manifest, "file,text\nNúria/café.wav,yes\n"))
    assert list_corpus(CorpusPath(tmp_path)).utterances[0].audio.samefile(audio)


def test_paths_of_a_windows_drive_are_found_near_the_manifest(tmp_path):
    for speaker in ("ann", "bob"):
        wav(tmp_path / speaker / "a.wav")
    write(tmp_path / "wav.scp", "1 sox Q:\\corpus\\bob\\a.wav -t wav - |\n2 Q:\\corpus\\eve\\a.wav\n")
    entries, findings = listed(tmp_path)
    assert ([entry[0] for entry in entries], len(findings.left_out)) == (["bob/a.wav"], 1)


def test_saved_cuts_are_read_and_a_padded_one_costs_only_itself(tmp_path):
    wav(tmp_path / "c.wav")
    supervision = {"id": "s", "recording_id": "old", "start": 0, "duration": 1, "channel": 1, "text": "cat"}
    supervision["alignment"] = {"phone": [[label, start, end - start, None] for start, end, label in CAT]}
    recording = {"id": "c", "sources": [{"type": "file", "channels": [0], "source": "c.wav"}]}
    cut = {"id": "c", "start": 0, "channel": 0, "recording": recording, "supervisions": [supervision]}
    padded = {"id": "p", "type": "MixedCut", "tracks": [{"cut": cut}, {"cut": {"type": "PaddingCut"}}]}
    corpus = CorpusPath(write(tmp_path / "cuts.jsonl", f"{json.dumps(padded)}\n{json.dumps(cut)}\n"))
    (entry,) = list_corpus(corpus).utterances
    assert (
        entry.audio.name,
        list(zip(entry.labels.start_s, entry.labels.end_s, entry.labels.labels, strict=True)),
    ) == ("c.wav", CAT)
    assert ["cut p is mixed or padded" in reason for _, reason in corpus.findings.left_out] == [True]
