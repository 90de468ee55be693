"""Scoring a system's output: a small corpus whose labels and errors are known."""

import csv
import json
import re
import shutil
import subprocess
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from pipeline import prepare, score, transcribe
from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.segments import Annotation, Segment, Tier
from pipeline.formats import ctm, htk, textgrid
from tests.builders import edit_json

SAID = "sil HH AY1 SH IY1 sil"
EDGES = np.array([0, 0.203, 0.304, 0.502, 0.701, 0.904, 1])
NAMES = ["ann_1", "bob_1", "cy_1", "di_1"]


def annotation(name, phones=SAID, late_s=0.0, edges=EDGES):
    times = np.append(np.append(edges[0], edges[1:-1] + late_s), edges[-1]).tolist()
    segments = [Segment(*span, phone) for *span, phone in zip(times, times[1:], phones.split(), strict=False)]
    words = [Segment(times[1], times[3], "Hi,"), Segment(times[3], times[5], "she")]
    return Annotation(name, edges[-1], [Tier("words", words), Tier("phones", segments)])


def write_grids(folder, annotations):
    folder.mkdir(exist_ok=True)
    for each in annotations:
        (folder / f"{each.recording}.TextGrid").write_text(textgrid.render(each), encoding="utf-8")
    return folder


def write_ctm(folder, annotations):
    (folder / "out.ctm").write_text(ctm.render_many(annotations), encoding="utf-8")
    return folder / "out.ctm"


def write_mlf(folder, annotations):
    (folder / "out.mlf").write_text(htk.render_mlf(*annotations), encoding="utf-8")
    return folder / "out.mlf"


def write_noise(path, seconds=1):
    soundfile.write(path, np.random.default_rng(list(path.name.encode())).normal(0, 0.1, 16000 * seconds), 16000)


def store_of(folder, phones=SAID):
    corpus = write_grids(folder / "corpus", [annotation(name, phones) for name in NAMES])
    for name in NAMES:
        write_noise(corpus / f"{name}.wav")
    return prepare(corpus, folder / "store", speakers="{speaker}_*").store.path


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("outputs"))


def counts(scores):
    return scores.substitutions, scores.deletions, scores.insertions, scores.reference_phones


@pytest.mark.parametrize("write", [write_grids, write_ctm, write_mlf])
@pytest.mark.parametrize("phones", ["sil hh ay s iy sil", "SIL HH_B AY1_E S_B IY0_E SIL", "sil h aj s iː sil"])
def test_any_format_and_symbol_set_gives_the_same_counts(store, tmp_path, write, phones):
    scores = score(write(tmp_path, [annotation(name, phones, 0.012) for name in NAMES[:3]]), store)
    assert counts(scores) == (3, 4, 0, 16)
    assert (scores.missing, scores.held_out, scores.phone_accuracy) == (("di_1",), None, None)
    assert "count as deleted: di_1" in " ".join(scores.caveats)
    assert [(row.name, row.phone_error_rate) for row in scores.phone_classes] == [("fricative", 62.5), ("vowel", 25)]
    assert scores.phones[0] == ("sh", 100, 3, 1, 0, 4)


def test_boundaries_are_measured_on_the_exact_times(store, tmp_path):
    late = [annotation(name, late_s=late_s) for name, late_s in zip(NAMES, (0.009, -0.011, 0.024, 0.06), strict=True)]
    found = score(write_grids(tmp_path, late), store).boundaries
    assert found["phones"].overall == pytest.approx((25, 50, 75, 75, 26, 32))
    assert found["words"].overall == pytest.approx((25, 50, 75, 75, 26, 16))
    assert found["phones"].speakers["bob"].mean_error_ms == pytest.approx(11)
    assert {pair: each.edges for pair, each in found["phones"].neighbours.items()} == {
        ("fricative", "vowel"): 16,
        ("vowel", "fricative"): 8,
        ("silence", "fricative"): 4,
        ("vowel", "silence"): 4,
    }


def test_two_outputs_are_compared_on_one_reference(phonepipe, store, tmp_path):
    near = write_ctm(tmp_path, [annotation(name, late_s=0.008) for name in NAMES])
    far = write_grids(tmp_path / "far", [annotation(name, "sil b spn k d sil", 0.03) for name in NAMES])
    shown = json.loads(phonepipe("score", near, store, "--against", far, "--json").out)
    assert (shown["reference_phones"], shown["against"]["reference_phones"]) == (16, 16)
    assert (shown["phone_error_rate"], shown["against"]["phone_error_rate"]) == (0, 100)
    assert shown["differences"]["phone_boundary_error_ms"]["verdict"] == f"{near} is better"
    assert "not known to be held out" in phonepipe("score", "english", store, "--against", near).out


def test_a_copy_of_the_reference_is_not_held_out(store, tmp_path):
    scores = score(write_ctm(tmp_path, list(map(annotation, NAMES))), store)
    assert (scores.phone_error_rate, scores.held_out) == (0, False)


def test_other_symbols_are_refused_until_they_are_mapped(store, tmp_path):
    output = write_ctm(tmp_path, [annotation(name, "sil hh ay S iy sil") for name in NAMES])
    with pytest.raises(CorpusError, match=r"not the reference's: S \(25.0%"):
        score(output, store)
    (tmp_path / "map.txt").write_text("S sh\n")
    assert score(output, store, symbol_map=tmp_path / "map.txt").phone_error_rate == 0


def test_a_few_symbols_that_the_reference_lacks_are_errors(tmp_path):
    store = store_of(tmp_path, "sil h aɪ ʃ i sil")
    output = [annotation(name, f"sil h aɪ {'ʂ' if name == 'ann_1' else 'ʃ'} i sil", 0.02) for name in NAMES]
    scores = score(write_ctm(tmp_path, output), store, report=tmp_path / "report.html")
    assert counts(scores) == (1, 0, 0, 16)
    assert ("ʃ", "ʂ", 1) in scores.confusions
    assert score(write_ctm(tmp_path, list(map(annotation, NAMES))), store).phone_error_rate == 0


def test_closures_are_merged_on_both_sides_unless_the_protocol_is_timit(tmp_path):
    store = store_of(tmp_path, "h# aa tcl t iy h#")
    for phones in ("sil aa tcl t iy sil", "sil aa t iy sil sil"):
        assert counts(score(write_ctm(tmp_path, [annotation(n, phones) for n in NAMES]), store)) == (0, 0, 0, 12)
    assert counts(score(tmp_path / "out.ctm", store, protocol="timit")) == (0, 4, 0, 24)


@pytest.mark.parametrize("by_recording", [True, False])
def test_kaldi_segments_are_found_by_either_id(tmp_path, by_recording):
    data = tmp_path / "data"
    data.mkdir()
    write_noise(tmp_path / "tape.wav", 3)
    files = {"wav.scp": f"r1 {tmp_path / 'tape.wav'}", "segments": "u1 r1 0.5 1.5\nu2 r1 2 3", "text": "u1 hi\nu2 she"}
    for name, text in files.items():
        (data / name).write_text(text + "\n")
    said = [annotation("u1", "sil hh ay sil sil sil"), annotation("u2", "sil sh ih sil sil sil")]
    if by_recording:
        moved = zip(("sil hh ay sil sil sil", "sil sh ih sil sil sil"), (0.5, 2), strict=True)
        said = [annotation("r1", phones, edges=EDGES + start_s) for phones, start_s in moved]
    (tmp_path / "out.ctm").write_text("".join(map(ctm.render, said)))
    scores = score(tmp_path / "out.ctm", prepare(data, tmp_path / "store").store.path)
    assert counts(scores) == (1, 0, 0, 4)
    assert scores.utterances[0][:1] + scores.utterances[0][-2:] == ("u2", ("sh", "iy"), ("sh", "ih"))

    index = json.loads((tmp_path / "store/store.json").read_bytes())
    edit_json(tmp_path / "store/store.json", version=1, utterances=[row[:9] for row in index["utterances"]])
    with pytest.raises(CorpusError, match="which part of its recording") if by_recording else nullcontext():
        assert counts(score(tmp_path / "out.ctm", tmp_path / "store")) == (1, 0, 0, 4)


def test_a_ctm_per_recording_is_found_by_its_folder_where_stems_repeat(tmp_path):
    for speaker, heard in (("ann", SAID), ("bob", SAID.replace("SH", "S"))):
        for folder in ("corpus", "out"):
            (tmp_path / folder / speaker).mkdir(parents=True)
        write_grids(tmp_path / "corpus" / speaker, [annotation("sa1")])
        write_noise(tmp_path / "corpus" / speaker / f"{speaker}.wav")
        (tmp_path / "corpus" / speaker / f"{speaker}.wav").rename(tmp_path / "corpus" / speaker / "sa1.wav")
        (tmp_path / "out" / speaker / "sa1.ctm").write_text(ctm.render(annotation("sa1", heard)), encoding="utf-8")
    scores = score(tmp_path / "out", prepare(tmp_path / "corpus", tmp_path / "store").store.path)
    assert {each.speaker: each.substitutions for each in scores.speakers} == {"ann": 0, "bob": 1}


def test_each_turn_of_a_dialogue_gets_its_own_speakers_phones(tmp_path):
    def dialogue(late_s, bobs):
        ann, bob = annotation("", late_s=late_s), annotation("", bobs, late_s, EDGES + 1)
        tiers = [Tier("phones", each.tiers[1].segments[1:-1], who) for who, each in (("ann", ann), ("bob", bob))]
        return [Annotation("talk", 2, tiers)]

    write_noise(write_grids(tmp_path / "corpus", dialogue(0, SAID)) / "talk.wav", 2)
    store = prepare(tmp_path / "corpus", tmp_path / "store").store.path
    scores = score(write_grids(tmp_path / "out", dialogue(-0.014, "sil HH AY1 S IY1 sil")), store)
    assert [(row.speaker, row.phone_error_rate) for row in scores.speakers] == [("ann", 0), ("bob", 25)]
    assert scores.boundaries["phones"].overall.mean_error_ms == pytest.approx(14)


def test_output_that_cannot_be_used_is_refused_by_name(store, tmp_path):
    with pytest.raises(CorpusError, match="no timed phones for any scored utterance"):
        score(write_ctm(tmp_path, [annotation("other")]), store)
    with pytest.raises(CorpusError, match=r"for ann_1: .* the audio lasts 1 s"):
        score(write_ctm(tmp_path, [annotation("ann_1", edges=2 * EDGES)]), store)
    with pytest.raises(SettingError, match="are for a model"):
        score(tmp_path / "out.ctm", store, no_ngram=True)


def test_the_csv_has_the_worst_utterance_first_and_replaces_no_file_of_the_users(store, tmp_path):
    output, table = write_ctm(tmp_path, list(map(annotation, NAMES[1:]))), tmp_path / "utterances.csv"
    score(output, store, utterances=table, report=tmp_path / "report.html")
    worst, best, *_ = csv.DictReader(table.read_text().splitlines())
    assert (worst["utterance"], worst["reference"], worst["recognized"]) == ("ann_1", "hh ay sh iy", "* * * *")
    assert (best["phone_error_rate"], best["recognized"]) == ("0.0", "hh ay sh iy")
    assert "ann_1: 4 errors in 4 phones" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(SettingError, match="is an input"):
        score(output, store, utterances=output, overwrite=True)


@pytest.fixture(scope="module")
def recognized(tiny_corpus, tiny_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("recognized") / "tiny.ctm"
    path.write_text(transcribe(tiny_corpus, model=tiny_model).text, encoding="utf-8")
    return path


def test_a_models_output_scores_as_the_model_does(recognized, tiny_model, tiny_store):
    as_output, as_model = (score(each, tiny_store.path) for each in (recognized, tiny_model))
    assert as_output.utterances == as_model.utterances
    assert as_output.boundaries["phones"].overall == pytest.approx(as_model.boundaries["phones"].overall, abs=0.1)


@pytest.mark.skipif(not (shutil.which("sclite") or shutil.which("sctk")), reason="NIST's SCTK is not installed")
def test_the_counts_agree_with_sclite(recognized, tiny_store, tmp_path):
    scores = score(recognized, tiny_store.path)
    for side in ("reference", "recognized"):
        lines = (f"{' '.join(filter(None, getattr(row, side)))} (s_{n})\n" for n, row in enumerate(scores.utterances))
        (tmp_path / side).write_text("".join(lines))
    program = ["sclite"] if shutil.which("sclite") else ["sctk", "sclite"]
    arguments = "-r reference trn -h recognized trn -i spu_id -o rsum stdout".split()  # noqa: SIM905
    shown = subprocess.run([*program, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    _, phones, _, _, deletions, insertions, errors, _ = map(int, re.findall(r"\d+", re.search(r"Sum .*", shown)[0]))
    assert (phones, deletions - insertions) == (scores.reference_phones, scores.deletions - scores.insertions)
    assert 0 < sum(counts(scores)[:3]) <= errors <= 1.01 * sum(counts(scores)[:3]) + 1


def test_the_decoders_weights_can_be_set_and_its_ngram_turned_off(tiny_model, store, tiny_store):
    usual, sparing = (score(tiny_model, tiny_store.path, phone_bonus=bonus) for bonus in (None, -30))
    assert sparing.deletions > usual.deletions
    assert sparing.cross_entropy == usual.cross_entropy
    assert "phone bonus -30" in sparing.caveats[-1]
    table = tiny_model.recognizer.language_model
    scrambled = replace(tiny_model, recognizer=replace(tiny_model.recognizer, language_model=table[::-1]))
    for setting in ({"no_ngram": True}, {"language_weight": 0}):
        assert len({score(model, store, **setting).utterances for model in (tiny_model, scrambled)}) == 1
    with pytest.raises(SettingError, match="--language-weight must lie between 0 and 100"):
        score(tiny_model, store, language_weight=float("nan"))
