import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pipeline
from pipeline.base.arrays import HOST, Device, find_device, has_bfloat16
from pipeline.base.parallel import threads
from pipeline.network.layers import Sums
from pipeline.optim import RULES
from pipeline.training import loop
from pipeline.training.batches import Shuffler, SoftTargets
from pipeline.training.learner import Learner
from pipeline.training.phone_classifier import Inputs, SpeechExamples
from pipeline.training.workers import Workers
from tests.builders import STACKED, TINY, TINY_OPTIONS, Listener, normal, tiny_recipe
from tests.scale.steps import weights_after_20_steps

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # On a busy machine, its threads spend minutes waiting for each other.
pytestmark = pytest.mark.filterwarnings("error:An output with one or more elements was resized")
TENSORS = Device("cpu")
EVERY_PART = STACKED | {"dropout": 0.1, "neighbour_targets": True, "hints": 0.5}
GATED = {"blocks": 2, "attention_every": 2, "ctc": 1, "run_length": 12, "dropout": 0.1}
EVERY_PART |= GATED


@pytest.mark.parametrize(
    "settings",
    [{"optimizer": name} for name in RULES]
    + [{"activation": name} for name in ("sigmoid", "tanh", "relu")]
    + [{"quadratic": True}, {"recurrent": True}, {"hints": 1}, {"bottlenecks": [3]}],
    ids=str,
)
def test_tensors_train_to_the_weights_that_numpy_does(settings):
    on_numpy, on_tensors = (weights_after_20_steps(Workers(device), **settings) for device in (HOST, TENSORS))
    assert_allclose(on_tensors, on_numpy, atol=1e-7)


def test_speech_batches_are_the_same_on_tensors(tiny_store):
    recipe = tiny_recipe(**EVERY_PART)
    front_end = Inputs.fit(tiny_store, recipe).trained
    part = tiny_store.only(tiny_store.utterances[1::2])
    plain, placed = (SpeechExamples(part, front_end, recipe, device) for device in (HOST, TENSORS))
    expected = plain.training_batch(plain.spread(500), np.random.default_rng(0))
    for found, array in zip(placed.training_batch(placed.spread(500), np.random.default_rng(0)), expected, strict=True):
        assert isinstance(found, torch.Tensor)
        assert_allclose(found, array, atol=1e-3)


class NothingFromTheHost(torch.overrides.TorchFunctionMode):
    """PyTorch would copy a host array that indexes a tensor, and on a GPU wait for that."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        for given in (*args, *(kwargs or {}).values()):
            for each in given if isinstance(given, list | tuple) else [given]:
                assert not isinstance(each, np.ndarray), function
                assert not isinstance(each, torch.Tensor) or each.is_meta, function
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    "settings",
    [{"optimizer": name} for name, rule in RULES.items() if not rule.sees_whole_network] + [EVERY_PART],
    ids=lambda settings: settings.get("optimizer", "every part"),
)
def test_a_step_neither_reads_from_the_device_nor_copies_to_it(tiny_store, settings):
    """PyTorch's meta device has shapes but no values, so any look at one is an error."""
    recipe, meta = tiny_recipe(**settings), Device("meta")
    front_end = Inputs.fit(tiny_store, recipe).trained
    examples = SpeechExamples(tiny_store, front_end, recipe, meta)
    if settings is EVERY_PART:
        top = np.tile([0, 1], (len(examples.targets), 1))
        examples.soft_targets = SoftTargets(top, top.astype(np.uint8), np.ones(len(top), np.float16))
    runs = Shuffler(examples, 256, 0).runs(0)
    with threads(1) as pool:
        learner = Learner(recipe.architecture(front_end.size, 135), examples, recipe, pool, Workers(meta))
        with NothingFromTheHost():
            assert all(learner.step(runs, rate=0.1, step=step).nats.is_meta for step in range(2))


@pytest.mark.parametrize("name", ["sgd", "mn-sgd", "adamw", "soap", "muon"])
def test_a_replayable_update_takes_its_rate_and_step_as_tensors(name):
    def after_seven_steps(as_given):
        rule, parameters = RULES[name](), torch.tensor(normal(21, 20))
        state = rule.initial_state(parameters)
        for step in range(1, 8):
            sums = Sums(torch.tensor(np.roll(normal(21, 20), step)), torch.tensor(normal(20)), rows=4)
            given = as_given if rule.is_replayable(step) else lambda number: number
            rule.update(parameters, sums, state, rate=given(0.01), step=given(step))
        return parameters

    assert RULES[name]().is_replayable(7)
    as_tensors = after_seven_steps(lambda number: torch.tensor(number, dtype=torch.float64))
    assert_allclose(as_tensors, after_seven_steps(lambda number: number))


def stepped(store, device, *, replayed=True, **settings):
    """The losses of 24 steps, over several epochs, and the weights after them."""
    recipe = tiny_recipe(batch_size=384, hidden=[32], **settings)
    store = store.sample(3000)
    front_end = Inputs.fit(store, recipe).trained
    examples = SpeechExamples(store, front_end, recipe, device)
    shuffler, shape = Shuffler(examples, 384, 0), recipe.architecture(front_end.size, 135)
    with threads(1) as pool:
        learner = Learner(shape, examples, recipe, pool, Workers(device))
        learner._replays = learner._replays if replayed else None
        rate = recipe.initial_rate(shape)
        fits = [learner.step(shuffler.runs(step), rate=rate * (1 - step / 30), step=step) for step in range(24)]
    return [fit.on_host().loss for fit in fits], learner.classifier().parameters


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    "settings",
    [{"optimizer": name} for name in ("sgd", "mn-sgd", "adamw", "soap", "muon", "nbp")]
    + [EVERY_PART | {"optimizer": "adamw", "noise": 0.5}],
    ids=str,
)
def test_replayed_steps_are_the_steps_that_they_record(tiny_store, settings):
    plain, replayed = (stepped(tiny_store, find_device("cuda"), replayed=each, **settings) for each in (False, True))
    assert_allclose(replayed[0], plain[0], atol=0.01)
    assert replayed[0][-1] < replayed[0][0]


@pytest.mark.parametrize("name", ["torch-cpu", *["cuda"] * torch.cuda.is_available()])
def test_bfloat16_follows_float32_and_keeps_float32_weights(tiny_store, name, monkeypatch):
    if not has_bfloat16(device := find_device(name)):
        pytest.skip("needs bfloat16 in hardware")
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)  # Compiling takes a minute.
    (exact, _), (rounded, weights) = (
        stepped(tiny_store, device, optimizer="muon", precision=each, **GATED) for each in ("float32", "bfloat16")
    )
    assert rounded != exact
    assert_allclose(rounded, exact, atol=0.05)
    assert weights[0].dtype == np.float32


def test_numpy_says_that_it_has_no_bfloat16(tiny_store, tmp_path):
    pipeline.train(tiny_store.path, tmp_path, progress=(listener := Listener()), precision="bfloat16", **TINY)
    assert "Training in float32" in listener.notes


@pytest.mark.usefixtures("_quick_aligner")
def test_models_move_freely_between_devices(phonepipe, tiny_store, tiny_corpus, tmp_path):
    on_tensors = ("--device", "torch-cpu")
    trained = phonepipe(
        "train", tiny_store.path, "-o", tmp_path, *TINY_OPTIONS, "--set=realignments=1", "--set=noise=0.5", *on_tensors
    )
    assert trained.status == 0, trained.err
    scores = [
        json.loads(phonepipe("score", tmp_path, tiny_store.path, "--json", *more).out) for more in ((), on_tensors)
    ]
    assert scores[0]["cross_entropy"] == pytest.approx(scores[1]["cross_entropy"], rel=1e-4)
    assert scores[0]["cross_entropy"] < 4


def test_the_bundled_model_gives_the_same_posteriors_on_tensors():
    samples = normal(300_000) * np.sin(np.arange(300_000) / 900)
    plain, placed = (pipeline.load(device=name).posteriors(samples, 16000) for name in ("cpu", "torch-cpu"))
    assert_allclose(placed, plain, atol=1e-4)


def test_a_study_on_tensors_measures_what_numpy_does_and_keeps_its_own_runs(tiny_store, tmp_path):
    settings = {"hidden": [8], "epochs": 1, "tempo": 0, "warp": 0, "mask_bands": 0, "dropout": 0}

    def study(**keywords):
        return pipeline.compare(
            tiny_store.path, tmp_path, optimizers=["adamw"], seeds=1, tries=1, **settings, **keywords
        )

    (plain,) = study().cells
    forecast = study(device="torch-cpu", dry_run=True)
    assert (forecast.runs_left, forecast.workers) == (1, 1)
    (placed,) = study(device="torch-cpu").cells
    assert_allclose(placed.values, plain.values, atol=1e-3)
    assert study(device="torch-cpu", dry_run=True).runs_left == 0


@pytest.mark.parametrize(
    ("keywords", "message"), [({}, "for a phone store"), ({"scheduler": "tcp://127.0.0.1:1"}, "either")]
)
def test_a_study_refuses_a_device_that_it_would_not_use(tmp_path, keywords, message):
    with pytest.raises(pipeline.PhonepipeError, match=message):
        pipeline.compare(None, tmp_path / "study", task="xor", device="torch-cpu", **keywords)
    assert not (tmp_path / "study").exists()


def test_a_run_that_began_on_tensors_resumes_in_numpy(tiny_store, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        pipeline.train(tiny_store.path, tmp_path, device="torch-cpu", progress=Listener(stop_at=10), **TINY)
    pipeline.train(tiny_store.path, tmp_path, progress=(listener := Listener()), **TINY)
    assert "Resuming" in listener.notes


@pytest.mark.parametrize(("name", "message"), [("cuda:99", "asks for GPU 99"), ("gpu", "cpu, cuda")])
def test_a_missing_device_is_an_error(phonepipe, tiny_store, tmp_path, name, message):
    assert message in phonepipe("train", tiny_store.path, "-o", tmp_path / "run", "--device", name).err
    assert not (tmp_path / "run").exists()


def test_without_pytorch_the_message_gives_the_install_command(phonepipe, tiny_store, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert ".[torch]" in phonepipe("score", "english", tiny_store.path, "--device", "cuda").err
