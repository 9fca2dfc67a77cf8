"""The bundled models, and publishing and verifying others."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import flowzoo
from flowzoo.testing import check_density, check_missing

ROOT = Path(__file__).parents[2]
BUNDLED = {m["name"]: m for m in json.loads((ROOT / "zoo_weights.json").read_text())["models"]}


def test_the_manifest_lists_the_files_and_their_recipes(cli):
    files = {path.name: path.stat().st_size for path in (ROOT / "weights").glob("*.safetensors")}
    assert files == {entry["file"]: entry["size"] for entry in BUNDLED.values()}
    assert sum(files.values()) <= 24 << 20
    assert all(entry["recipe"] == name and entry["credit"] for name, entry in BUNDLED.items())
    assert cli("zoo", "verify")[0] == 0
    assert set(BUNDLED) <= {entry["name"] for entry in json.loads(cli("zoo", "list", "--json")[1])}


def test_the_page_is_that_of_the_manifest():
    page = runpy.run_path(str(ROOT / "docs/zoo_page.py"))["page"]()
    assert page == (ROOT / "docs/pretrained.md").read_text()


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_model(name, cli):
    flow = flowzoo.load(name)
    assert sum(weight.numel() for weight in flow.parameters()) == BUNDLED[name]["parameters"]
    assert cli("sample", name, "-n", 10, "-o", "samples.npy")[0] == 0
    if flow.codec.discrete:
        assert np.load("samples.npy").shape == (10, 1, 28, 28)
    else:
        check_missing(flow)
        # A flow's own samples score about as its test data do.
        mean = flow.log_prob(flow.sample(2000)).mean().item()
        assert mean == pytest.approx(BUNDLED[name]["test"]["log_prob"], abs=0.7)


def test_a_trained_model_has_mass_one():
    check_density(flowzoo.load("unf-grid"))


def test_the_asked_digit_is_the_likeliest_class_of_its_samples():
    flow, digits = flowzoo.load("glow-mnist"), torch.arange(10)
    with torch.no_grad():
        scores = flow.log_prob(flow.sample(2, digits)[:, :, None], digits)
    assert (scores.argmax(-1) == digits).float().mean() >= 0.6  # chance is 0.1


def test_figures_are_measured_again(cli):
    names = [name for name in BUNDLED if name.endswith("-grid")]
    status, out, _ = cli("zoo", "verify", *names, "data.root=.")
    assert (status, out.count("as listed")) == (0, 4)
    figures = json.loads(cli("eval", "unf-grid", "--json")[1])
    assert figures["log_prob"] == pytest.approx(BUNDLED["unf-grid"]["test"]["log_prob"], abs=1e-4)


def test_verify_finds_a_wrong_figure_and_a_wrong_file(published, plugin, cli):
    site = Path(shutil.copytree(published / "site", "site"))
    plugin(flowzoo_weights=site / "zoo_weights.json")
    assert cli("zoo", "verify", "tiny", "data.root=.")[0] == 0
    manifest = json.loads((site / "zoo_weights.json").read_text())
    manifest["models"][0]["test"]["log_prob"] += 0.01
    (site / "zoo_weights.json").write_text(json.dumps(manifest))
    assert [cli("zoo", "verify", "tiny", *words)[0] for words in ([], ["data.root=."])] == [0, 1]
    with (site / "weights/tiny.safetensors").open("ab") as file:
        file.write(b" ")
    status, out, _ = cli("zoo", "verify")
    assert (status, out.count("WRONG")) == (1, 1)


def test_publishing_measures_the_stored_file_and_overwrites_nothing(published, cli):
    assert cli("zoo", "publish", "site", published / "tiny", "unf-grid", "--half")[0] == 0
    before = Path("site/zoo_weights.json").read_text()
    entry, copied = json.loads(before)["models"]
    assert copied == BUNDLED["unf-grid"]
    assert entry["size"] < (published / "site/weights/tiny.safetensors").stat().st_size
    words = "site/weights/tiny.safetensors", "moons", "data.dataset.held_out=100", "--json"
    assert entry["test"] == pytest.approx(json.loads(cli("eval", *words)[1]), abs=1e-6)
    assert str(published) not in before
    status, _, err = cli("zoo", "publish", "site", "cnf-grid", published / "tiny")
    assert (status, "already has another" in err) == (2, True)
    assert Path("site/zoo_weights.json").read_text() == before
    assert len(list(Path("site/weights").iterdir())) == 2


def test_the_whole_zoo_holds_no_run_that_shares_a_name(published, cli):
    shutil.copytree(published / "tiny", "unf-grid")
    assert cli("zoo", "publish", "unf-grid")[0] == 2
    assert cli("zoo", "publish", "site")[0] == 0
    assert json.loads(Path("site/zoo_weights.json").read_text())["models"] == [*BUNDLED.values()]


def test_a_run_that_left_its_recipe_does_not_name_it(cli):
    assert cli("fit", "cnf-paper-grid", "trainer.max_epochs=1", "--out", "cnf-paper-grid")[0] == 0
    assert cli("zoo", "publish", "site", "cnf-paper-grid")[0] == 0
    assert json.loads(Path("site/zoo_weights.json").read_text())["models"][0]["recipe"] is None


def test_fine_tuning_a_zoo_model():
    start = flowzoo.load("unf-grid")
    rows = start.sample(200)
    tuned = flowzoo.fit(rows, "unf-grid", overrides={"trainer.max_steps": 2}, progress=False)
    assert tuned.log_prob(rows).mean() > start.log_prob(rows).mean() - 0.2


def test_a_misspelt_name(cli):
    assert "Did you mean 'nice-mnist'" in cli("sample", "nice-minst")[2]


@pytest.mark.parametrize("name", ["unf-magic", "cnf-magic"])
def test_no_telescope_event_is_wild(name):
    length = flowzoo.load(name).sample_frame(20_000, temperature=1.3).fLength
    assert -330 < length.min() < length.max() < 665, "the data run from 4 to 334"


def test_every_zoo_model_gives_p_values():
    for path in ROOT.glob("weights/*.safetensors"):
        assert flowzoo.load(path.stem).calibration is not None, path.stem
