import pytest

from pipeline.base.errors import SettingError
from pipeline.base.settings import parse_overrides
from pipeline.training.recipe import SETTINGS, load_recipe, recipe_layers
from tests.corpus.builders import write


def overridden(name, *assignments):
    return load_recipe(name, parse_overrides(assignments))


def test_classic_is_the_published_system():
    recipe = load_recipe("classic")
    architecture = recipe.architecture(640, 135)
    assert str(architecture) == "640-1024-1024-1024-135, sigmoid"
    expected = {"optimizer": "sgd", "rate": 0.008, "batch_size": 512, "initialization": "negative-bias"}
    expected |= {"schedule": "newbob", "epochs": 20, "watch": "dev", "halve_below": 0.01, "stop_below": 0.001}
    expected |= dict.fromkeys(["cepstra", "dropout", "tempo", "warp", "mask_bands", "noise", "narrowband"], 0)
    assert recipe.resolved(architecture).items() >= expected.items()


@pytest.mark.parametrize("name", ["classic", "fast", "best"])
def test_resolved_settings_repeat_a_recipe_whatever_the_defaults(name):
    architecture = load_recipe(name).architecture(640, 135)
    settings = load_recipe(name).resolved(architecture)
    assert load_recipe(overrides=settings).resolved(architecture) == settings


def test_overrides_are_typed_without_quotes_or_brackets():
    assignments = ["hidden=8,4", "stack=", "batch-size = 64", "schedule=newbob+", "rule.beta1=0.5"]
    expected = {"hidden": [8, 4], "stack": [], "batch_size": 64, "schedule": "newbob+", "rule": {"beta1": 0.5}}
    assert parse_overrides(assignments) == expected


def test_overrides_beat_a_file_which_beats_its_base(tmp_path):
    recipe = overridden(write(tmp_path / "my.toml", 'base = "classic"\nhidden = [7]\nseed = 1'), "seed=2")
    assert (recipe.network.activation, recipe.network.hidden, recipe.seed) == ("sigmoid", (7,), 2)


def test_another_optimizer_drops_the_rate_and_settings_of_the_first(tmp_path):
    path = write(tmp_path / "my.toml", 'optimizer = "adamw"\nrate = 0.5\nrule.beta1 = 0.5')
    same, other = overridden(path, "optimizer=adamw"), overridden(path, "optimizer=sgd")
    assert (same.optimization.rate, same.update_rule().beta1, other.optimization.rate, other.optimization.rule) == (
        0.5,
        0.5,
        "auto",
        {},
    )


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("dropuot=0.1", "Did you mean dropout"),
        ("dropout", "KEY=VALUE"),
        ("dropout=1", "dropout cannot be 1"),
        ("rate=nan", "rate cannot be nan"),
        ("hidden=wide", "hidden cannot be"),
        ("activation=gelu", "sigmoid"),
        ("optimizer=adam", "Did you mean adamw"),
        ("rule.beta1=0.5", "no sgd setting 'beta1'"),
        ("optimizer=adamw rule.beta1=high", "beta1 cannot be 'high'"),
        ("optimizer=adamw rule.beta2=1", "beta2 cannot be 1"),
        ("optimizer=soap rule.basis_every=0", "basis_every cannot be 0"),
        ("hidden=8 bottlenecks=1,2,3", "only 2 places"),
        ("stack=4,4 run_length=8", "run_length must be longer"),
        ("hidden=100000,100000", "the limit is"),
    ],
)
def test_a_bad_setting_is_named(assignments, message):
    with pytest.raises(SettingError, match=message):
        overridden("classic", *assignments.split()).architecture(640, 135)


@pytest.mark.parametrize(
    ("text", "message"),
    [("hidden = [", "not valid TOML"), ('base = "clasic"', "Did you mean classic"), ('rule = "adamw"', "rule cannot")],
)
def test_a_bad_recipe_file_is_named(tmp_path, text, message):
    with pytest.raises(SettingError, match=message):
        load_recipe(write(tmp_path / "my.toml", text))


@pytest.mark.parametrize(("setting", "option"), [("bands=23", "--bands"), ("phone-tier=2", "--phone-tier")])
def test_an_option_that_is_given_as_a_setting_is_pointed_to(setting, option):
    with pytest.raises(SettingError, match=f"Use the option {option} of prepare and run"):
        load_recipe(overrides=parse_overrides([setting]))


def test_grouped_settings_keep_their_flat_keys():
    recipe = load_recipe("classic").changed(schedule="constant", dropout=0.5)
    assert (recipe.schedule.name, recipe.augmentation.dropout) == ("constant", 0.5)
    assert list(recipe.model_dump()) == SETTINGS
    assert set(SETTINGS) == set(recipe_layers("fast")[0])
