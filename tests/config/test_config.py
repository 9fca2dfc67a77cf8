import copy
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowzoo
from flowzoo import FlowzooError
from flowzoo.api import configure
from flowzoo.config.overrides import parse_overrides
from flowzoo.config.schedule import settled
from flowzoo.config.settings import Facts
from flowzoo.config.yamlio import literal, resolve, to_yaml
from flowzoo.registry import entries


def config(*words, source="mog1d", model=None):
    return configure(source, model, parse_overrides(words)).config


def flow_layers(found):
    return [layer for layer in found.architecture["layers"] if "map" in layer or "layers" in layer]


@pytest.mark.parametrize("recipe", [entry.name for entry in entries("recipe")])
def test_every_recipe_resolves(recipe, tmp_path):
    own = [f"data.path={tmp_path}"] if "tfd" in recipe else []
    assert flow_layers(config(*own, source=recipe))


@pytest.mark.parametrize("model", ["unf", "unf-paper"])
def test_the_common_knobs(model):
    words = "model.width=6400 model.depth=3 model.prior=exponential model.quadrature=rectangle"
    found = config(*words.split(), model=model)
    assert [layer["flip"] for layer in flow_layers(found)] == [False, True, False]
    assert found.architecture["prior"] == {"name": "exponential"}
    for layer in flow_layers(found):
        assert layer["map"]["quadrature"] == {"name": "rectangle"}
        assert 6400 in (layer["map"].get("width"), layer["conditioner"].get("width"))


def test_a_renamed_component_drops_its_options():
    words = ["model.prior=student-t", "model.prior.df=3"]
    assert config(*words).architecture["prior"] == {"name": "student-t", "df": 3, "learn": False}
    assert config(*words, "model.prior.name=normal").architecture["prior"] == {"name": "normal"}


@pytest.mark.parametrize("key", ["layers.2.layers.0.map.reach", "layers[2].layers[0].map.reach"])
def test_an_override_reaches_into_lists(key):
    assert flow_layers(config(f"model.{key}=7", model="unf"))[0]["map"]["reach"] == 7


def test_text_stays_text():
    found = config("wandb.mode=off", "data.drop=[no,007]", "data.separator=;", "wandb.name=${HOME}")
    assert (found.wandb.mode, found.wandb.name) == ("disabled", "${HOME}")
    assert (found.data.drop, found.data.separator) == (["no", "007"], ";")


@given(st.text("\\${}a:", max_size=8))
def test_escaped_text_resolves_to_itself(text):
    assert resolve({"key": literal(text)}) == {"key": text}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("model.widht=3", "Did you mean 'model.width'"),
        ("width=3", "Did you mean 'model.width'"),
        ("optim.rl=1", "optim.lr"),
        ("modle.width=3", "Did you mean 'model'"),
        ("model.width", "KEY=VALUE"),
        ("model.width=wide", "whole number"),
        ("model.width=0", "from 1"),
        ("model.width=true", "whole number"),
        ("model.depth=100000", "0 to 1000 layers"),
        ("model.prior=gauss", "Unknown prior 'gauss'"),
        ("model.prior.df=3", "'normal' prior option 'df'"),
        ("model.quadrature=rectangel", "Did you mean 'rectangle'"),
        ("model.layers.9.name=scale", "list of 4"),
        ("model.width=${nothing}", "Cannot resolve"),
        ("model.width=[1", "Cannot read"),
        ("optim.lr=-1", "at least"),
        ("seed=-1", "from 0"),
        ("optim=3", "keys and values"),
        ("data=3", "keys and values"),
        ("trainer=3", "keys and values"),
        ("metrics=[kl_gap]", "pseudo_gap"),
        ("model=unff", "Did you mean 'unf'"),
    ],
)
def test_mistakes_are_named(word, message):
    with pytest.raises(FlowzooError, match=message):
        config(word)


def test_a_resolved_config_gives_itself_and_keeps_its_knobs(tmp_path):
    first, path = config("model.width=7", model="unf-paper"), tmp_path / "config.yaml"
    path.write_text(to_yaml(first.tree()))
    assert "${" not in path.read_text()
    assert config(source=path) == first
    assert flow_layers(config("model.width=9", source=path))[0]["map"]["width"] == 9


def test_a_knob_that_would_change_nothing_is_refused(tmp_path):
    path = tmp_path / "own.yaml"
    path.write_text("data: {dataset: moons}\nmodel: {name: unf, layers: [scale]}\n")
    with pytest.raises(FlowzooError, match="would change nothing"):
        config("model.width=9", source=path)


def test_another_model_drops_what_the_recipe_chose_for_its_own():
    found = config(source="example", model="cnf-paper")
    assert (found.model["width"], found.optim.name) == (100, "sgd")


def test_a_recipe_without_a_model_keeps_its_settings(tmp_path):
    (tmp_path / "own.yaml").write_text("data: {dataset: moons}\noptim: {lr: 0.5}\n")
    assert config(source=tmp_path / "own.yaml", model="cnf").optim.lr == 0.5


def test_paths_in_a_recipe_start_beside_it(tmp_path):
    (tmp_path / "rows.csv").write_text("a\n1\n")
    (tmp_path / "own.YML").write_bytes(b"\xef\xbb\xbfdata:\r\n  path: rows.csv\r\n")
    assert config(source=tmp_path / "own.YML").data.path == str(tmp_path / "rows.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "keys and values"),
        ("- a\n", "keys and values"),
        ("3\n", "not a valid|keys and values"),
        ("data:\n\tdataset: moons\n", "line 2"),
        ("seed: 1\nseed: 2\n", "duplicate"),
        ("data: {dataset: moons}\nmodel: {widht: 3}\n", "model.width"),
        ("seed: 1\n", "names no data"),
        pytest.param("a: " + "[" * 5000 + "]" * 5000, "nest", id="deep"),
        ("seed: !!python/object/apply:os.getpid []", "not a valid"),
    ],
)
def test_bad_yaml(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(FlowzooError, match=message):
        config(source=tmp_path / "bad.yaml")


def test_a_model_too_large_for_memory_is_refused():
    with pytest.raises(FlowzooError, match="Lower its width"):
        flowzoo.build("nice", 4, width=1_000_000)


@pytest.mark.parametrize("model", ["unf", "cnf", "maf", "realnvp", "unf-paper"])
@pytest.mark.parametrize("prior", ["normal", "exponential"])
def test_two_spellings_of_a_prior_build_one_model(model, prior):
    short, long = (flowzoo.build(model, 3, prior=p, width=8) for p in (prior, {"name": prior}))
    assert short.architecture == long.architecture
    if model != "unf-paper":
        assert (short.architecture["layers"][-1]["name"] == "soft-tails") == (prior == "normal")


def test_a_condition_chooses_a_value_or_drops_an_item():
    tree = {
        "size": 2,
        "word": {"if": "${size}", "is": 2, "then": "two", "else": "other"},
        "items": [1, {"if": False, "then": 2}, {"if": True, "then": 3}, None],
    }
    assert resolve(tree) == {"size": 2, "word": "two", "items": [1, 3, None]}
    with pytest.raises(FlowzooError, match="otherwise"):
        resolve({"a": {"if": True, "then": 1, "otherwise": 2}})


def test_settling_the_schedule_leaves_the_config_as_it_was():
    plan = pickle.loads(pickle.dumps(configure("moons", "unf", {})))
    before = copy.deepcopy(plan.config)
    done = settled(plan.config, Facts(False, 2, 4096))
    assert (done.data.batch_size, done.trainer["max_epochs"]) == (256, 32)
    assert plan.config == before
