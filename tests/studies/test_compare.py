import csv
import json
from dataclasses import dataclass

import numpy as np
import pytest
import soundfile

import pipeline
from pipeline.studies.defaults import Defaults
from pipeline.studies.study import PUBLISHED, load_study
from pipeline.training.recipe import SHIPPED, load_recipe
from pipeline.words import recipe as word_recipes
from pipeline.words.templates import Templates
from tests.builders import TINY, Listener, files_in
from tests.corpus.builders import write

SMALL = ["--set=hidden=12", "--set=batch_size=256", "--set=warmup_steps=2", "--epochs=1", "--seeds=2", "--tries=2"]


def runs_in(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("runs/*.json")}


def test_a_study_gives_tables_and_a_report_and_only_does_what_is_missing(phonepipe, tiny_store, tmp_path):
    command = ["compare", tiny_store.path, "-o", tmp_path, "--optimizer=sgd", "--optimizer=adamw", *SMALL]
    assert "8 runs, with 8" in phonepipe(*command, "--dry-run").out
    assert not files_in(tmp_path)
    shown = phonepipe(*command).out
    assert "adamw less sgd" in shown
    first = runs_in(tmp_path)
    assert len(first) == 8
    assert "10 runs, with 2" in phonepipe(*command, "--seeds=3", "--dry-run").out
    results = json.loads(phonepipe(*command, "--seeds=3", "--json").out)
    assert runs_in(tmp_path).items() > first.items()
    assert results == json.loads((tmp_path / "results.json").read_bytes())
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text(encoding="utf-8").splitlines()))
    assert [float(row["seed_2"]) for row in rows] == [cell["values"][2] for cell in results["cells"]]
    assert results["pairs"][0]["verdict"] in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_interrupted_study_keeps_its_finished_runs(tiny_digits, tmp_path):
    settings = {"recipe": "paper", "optimizers": ["franzini"], "epochs": 5, "seeds": 2, "tries": 1}
    with pytest.raises(KeyboardInterrupt):
        pipeline.compare(tiny_digits, tmp_path, progress=Listener("Runs", stop_at=3), **settings)
    pipeline.compare(tiny_digits, tmp_path, progress=(listener := Listener()), **settings)
    assert "8 runs, with 5 still" in listener.notes


def test_equal_arms_give_equal_runs_and_a_diverged_one_is_a_result(tiny_store, tmp_path):
    arms = '[arms]\n"<b>" = {rate = 0.01}\n"=1+1" = {rate = 0.01, watch = "train"}\nwild = {rate = 1000.0}\n'
    study = write(tmp_path / "study.toml", arms)
    results = pipeline.compare(
        tiny_store.path, tmp_path / "out", study=study, seeds=2, hidden=[12], epochs=2, batch_size=256
    )
    same, wild, _ = results.pairs
    assert (same.difference, same.verdict, wild.verdict) == (0, "no clear difference", "wild failed in 2 of 2")
    assert len(set(results.cells[0].values)) == 2
    assert "<b>" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert ",'=1+1," in (tmp_path / "out/results.csv").read_text(encoding="utf-8")


def test_a_users_rule_joins_and_is_run_again_when_its_code_changes(tiny_digits, tmp_path, monkeypatch):
    monkeypatch.setitem(pipeline.optim.RULES, "mine", type("Placeholder", (), {}))

    @dataclass(frozen=True)
    class Lazy(pipeline.Rule):
        def default_rate(self, architecture, batch_size):
            return 0.002

        def update(self, parameters, sums, state, *, rate, step):
            parameters -= 0.01 * rate * sums.gradient

    class Keen(Lazy):
        def update(self, parameters, sums, state, *, rate, step):
            parameters -= rate * sums.gradient

    def error_of(rule):
        pipeline.add_optimizer("mine", rule)
        return (
            pipeline.compare(tiny_digits, tmp_path, optimizers=["mine"], seeds=1, tries=1, copies=0, epochs=20)
            .cells[0]
            .mean
        )

    assert error_of(Keen) < error_of(Lazy)


@pytest.mark.parametrize("name", PUBLISHED)
def test_every_published_study_runs_at_a_tiny_size(name, tiny_store, tiny_digits, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.report.study.plot", lambda draw, height_inches: "")
    study = load_study(name.upper())
    ends = {key: [values[0], values[-1]] for key, values in study.overridden({}, {}, ()).vary.items()}
    arms = {arm: {key: value for key, value in own.items() if key != "search"} for arm, own in study.arms.items()}
    is_thesis = study.corpus == "phones"
    study = study.changed(seeds=1, tries=1, arms=arms, speaker_dependent=not is_thesis)
    study = study.overridden({"epochs": 1}, ends, ())
    data = tiny_store.path if is_thesis else tiny_digits
    results = pipeline.compare(
        data, tmp_path, study=study, hours=0.004 if is_thesis else None, scale_width=0.02 if is_thesis else 1
    )
    assert results.claim
    assert results.pairs
    assert name == "f2" or any(cell.mean for cell in results.cells)
    assert not is_thesis or len({cell.arm for cell in results.cells}) == 3


def test_an_arm_added_to_a_study_does_not_get_its_fixed_rate():
    *_, own, added = load_study("t9").overridden({}, {}, ["adamw"]).cells()
    assert (own.settings["rate"], added.settings.get("rate")) == (0.0002, None)


def test_a_given_rate_holds_for_the_usual_arms(tiny_digits, tmp_path):
    results = pipeline.compare(tiny_digits, tmp_path, rate=0.01, seeds=1, epochs=1, copies=0)
    assert [cell.chosen[0]["rate"] for cell in results.cells] == [0.01] * 4


def test_sentences_are_not_taken_for_words(phonepipe, tmp_path):
    for speaker in ("ann", "bob"):
        (tmp_path / "corpus" / speaker).mkdir(parents=True)
        soundfile.write(tmp_path / "corpus" / speaker / "1.wav", np.sin(np.arange(48000)), 16000)
    assert "phonepipe prepare" in phonepipe("compare", tmp_path / "corpus", "-o", tmp_path / "out").err


def test_a_toy_study_needs_no_data(tmp_path):
    results = pipeline.compare(
        None, tmp_path, optimizers=["ambp"], vary={"task": ["xor"]}, seeds=2, rate=0.1, epochs=999
    )
    assert results.cells[0].measure == "epochs to success"
    assert 1 < results.cells[0].mean < 999


XOR = ["--set=task=xor", "--optimizer=ambp", "--optimizer=quickprop", "--seeds=2", "--epochs=300"]


def stored_runs(folder):
    return [json.loads(path.read_bytes()) for path in folder.glob("runs/*.json")]


def test_a_best_rate_at_the_edge_leaves_the_verdict_open_in_every_output(phonepipe, tmp_path):
    shown = phonepipe("compare", "-o", tmp_path, *XOR, "--tries=2").out
    files = ("results.json", "results.csv", "pairs.csv", "report.html")
    for text in (" ".join(shown.split()), *((tmp_path / name).read_text(encoding="utf-8") for name in files)):
        assert "open" in text
        assert "highest or lowest tried" in text
    assert json.loads((tmp_path / "results.json").read_bytes())["pairs"][0]["is_open"]


@pytest.mark.parametrize("rates", ["--tries=3", "--vary=rate=0.03,0.1,0.3"])
def test_the_reported_seeds_do_not_choose_the_rate(phonepipe, tmp_path, rates):
    phonepipe("compare", "-o", tmp_path, *XOR, rates)
    chosen = []
    for path in tmp_path.glob("runs/*.json"):
        run = json.loads(path.read_bytes())
        if run["recipe"]["seed"] < 2:
            path.write_text(json.dumps(run | {"test": run["recipe"]["rate"], "dev": -run["recipe"]["rate"]}))
        else:
            chosen.append(run["recipe"]["rate"])
            path.write_text(json.dumps(run | {"dev": run["dev"] if "tries" in rates else abs(chosen[-1] - 0.1)}))
    before = runs_in(tmp_path)
    results = json.loads(phonepipe("compare", "-o", tmp_path, *XOR, rates, "--json").out)
    assert (len(chosen), runs_in(tmp_path)) == (6, before)
    assert all(cell["values"] == [cell["chosen"][0]["rate"]] * 2 for cell in results["cells"])
    assert "tries" in rates or not results["pairs"][-1]["is_open"]


def test_a_study_keeps_the_defaults_that_it_began_with(phonepipe, tmp_path, monkeypatch):
    phonepipe("compare", "-o", tmp_path / "old", *XOR, "--tries=1")
    before, (first, *_) = runs_in(tmp_path / "old"), stored_runs(tmp_path / "old")
    later = write(
        tmp_path / "paper.toml", word_recipes.SHIPPED["paper"].read_text(encoding="utf-8") + "\ngoal = 0.321\n"
    )
    monkeypatch.setitem(word_recipes.SHIPPED, "paper", later)
    monkeypatch.setattr("pipeline.studies.defaults.version", lambda _: "99")
    for folder in ("old", "new"):
        phonepipe("compare", "-o", tmp_path / folder, *XOR, "--tries=1", "--seeds=3")
    assert runs_in(tmp_path / "old").items() > before.items()
    assert [run["recipe"]["goal"] for run in stored_runs(tmp_path / "old")] == [first["recipe"]["goal"]] * 6
    assert {run["recipe"]["goal"] for run in stored_runs(tmp_path / "new")} == {0.321}


def test_a_setting_that_came_later_identifies_a_run_only_if_it_is_given():
    earlier = Defaults.current()
    recipe = earlier.phone_recipe(None, {})
    del earlier.phones[earlier.usual]["ngram"]
    assert "ngram" not in earlier.identifying(recipe, None, {})
    assert "ngram" in earlier.identifying(recipe, None, {"ngram": 2})


@pytest.mark.parametrize("settings", [{}, {"optimizer": "sgd"}, {"optimizer": "quickprop", "epochs": 3}])
def test_a_new_study_has_the_recipes_of_train(settings):
    for name in (None, *word_recipes.SHIPPED):
        assert Defaults.current().word_recipe(name, settings) == word_recipes.load_word_recipe(name, settings)
    for name in SHIPPED:
        assert Defaults.current().phone_recipe(name, settings) == load_recipe(name, settings)


def test_a_version_1_study_says_that_its_reported_seed_chose_the_rates(phonepipe, tmp_path):
    write(tmp_path / "study.json", '{"version": 1}')
    assert "also chose the rates" in phonepipe("compare", "-o", tmp_path, *XOR, "--tries=2").out
    assert {run["recipe"]["seed"] for run in stored_runs(tmp_path)} == {0, 1}


def test_a_version_1_study_keeps_ambps_small_weights_and_the_log_area_ratios():
    then, now = (
        each.word_recipe("paper", {"optimizer": "ambp"}) for each in (Defaults.of_version_1(), Defaults.current())
    )
    assert [then.settings()[key] for key in ("weight_range", "coefficients")] == [0.3, "log-area"]
    assert [now.settings()[key] for key in ("weight_range", "coefficients")] == [1, "cepstra"]
    assert "copies" not in Defaults.of_version_1().identifying(then.training, "paper", {})


@pytest.mark.parametrize(("rate", "is_untested"), [(1e-9, True), (0.01, False)])
def test_runs_that_learned_nothing_give_no_verdict(tiny_store, tmp_path, rate, is_untested):
    settings = TINY | {"rate": rate, "epochs": 2}
    (pair,) = pipeline.compare(tiny_store.path, tmp_path, optimizers=["adamw", "soap"], seeds=2, **settings).pairs
    assert pair.verdict.startswith("untested") == pair.is_open == is_untested


def test_ambp_learns_six_bit_parity(tmp_path):
    settings = {"task": "parity-6", "hidden": [12], "rate": 0.002, "epochs": 5000}
    assert not pipeline.compare(None, tmp_path, optimizers=["ambp"], seeds=2, **settings).cells[0].diverged


def test_a_cell_has_the_mean_of_each_fold(tiny_digits, tmp_path):
    (cell,) = pipeline.compare(
        tiny_digits, tmp_path, optimizers=["adamw"], seeds=2, rate=1e-4, min_steps=0, epochs=1
    ).cells
    assert len(set(cell.by_part)) > 1
    assert (len(cell.by_part), np.mean(cell.by_part)) == (4, pytest.approx(cell.mean))


def test_version_1_runs_on_posteriors_outlast_a_change_of_the_frames(tiny_digits, tmp_path, monkeypatch):
    write(tmp_path / "study.json", '{"version": 1}')
    settings = {"front_end": "posteriors", "optimizers": ["adamw"], "seeds": 1, "tries": 1, "epochs": 1, "copies": 0}
    first, before = pipeline.compare(tiny_digits, tmp_path, **settings), runs_in(tmp_path)
    labelled = Templates.labelled
    monkeypatch.setattr(Templates, "labelled", lambda self: labelled(self)._replace(values=self.values + 0.01))
    again = pipeline.compare(tiny_digits, tmp_path, **settings)
    assert (again.cells[0].values, runs_in(tmp_path)) == (first.cells[0].values, before)
    assert "are kept, on trust" in again.caveats[0]


def test_an_edited_table_is_not_replaced(phonepipe, tmp_path):
    phonepipe("compare", "-o", tmp_path, *XOR, "--tries=1")
    write(tmp_path / "results.csv", "my notes")
    assert "has been edited" in phonepipe("compare", "-o", tmp_path, *XOR, "--tries=1").err
    assert (tmp_path / "results.csv").read_text(encoding="utf-8") == "my notes"


def test_score_compares_two_models_on_the_same_speakers(phonepipe, tiny_store, tiny_run, tmp_path):
    pipeline.train(tiny_store.path, tmp_path, hidden=[4], epochs=1, realignments=0)
    differences = json.loads(phonepipe("score", tmp_path, tiny_store.path, "--against", tiny_run, "--json").out)[
        "differences"
    ]
    assert {each["verdict"] for each in differences.values()} == {f"{tiny_run} is better"}
    assert phonepipe("score", tiny_run, tiny_store.path, "--against", tiny_run).out.count("no clear difference") == 5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("STORE --study t55", "Did you mean t5"),
        ("STORE --study p1", "phone store"),
        ("DIGITS --study t5", "not a store"),
        ("STORE --optimizer adam", "Did you mean adamw"),
        ("STORE --vary dropout=0,2", "dropout cannot be 2"),
        ("STORE --study t5 --rate 0.1", "--vary"),
        ("DIGITS --study p1 --rate 0.1", "search for their rate"),
        ("DIGITS --hours 1", "--hours needs"),
        ("STORE --speaker-dependent", "phone store"),
        ("STORE --layout names", "phone store"),
        ("STORE --seeds 0", "seeds cannot be 0"),
        ("STORE --hours 0", "hours cannot be 0"),
        ("--optimizer sgd", "Name a store"),
    ],
)
def test_a_usual_mistake_gets_a_message_before_any_run(phonepipe, tiny_store, tiny_digits, tmp_path, line, message):
    samples = {"STORE": tiny_store.path, "DIGITS": tiny_digits}
    assert message in phonepipe("compare", "-o", tmp_path, *(samples.get(word, word) for word in line.split())).err
    assert not files_in(tmp_path)
