"""A user's own images, through every command."""

import io
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import flowzoo
from flowzoo.images.inpaint import named_mask


def bars(count, seed):
    """Images of one grey level for each row, so that either side tells the other."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(128, 30, (count, 4, 1)) + rng.normal(0, 3, (count, 4, 4))
    return rows.clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    changes = {"model.whitening": ["zca"], "model.width": 8, "trainer.max_epochs": 2}
    flowzoo.fit(bars(1000, 0), out=folder, overrides=changes, progress=False)
    return folder


def test_a_folder_of_pictures(cli):
    for i, image in enumerate(bars(30, 0)):
        Path(f"photos/{i % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((4, 4 + (i == 7))).save(f"photos/{i % 2}/{i:02}.png")
    status, _, err = cli("fit", "photos", "--out", "run")
    assert (status, "07.png" in err, "data.resize" in err) == (2, True, True)
    assert cli("fit", "photos", "--out", "run", "data.resize=4", "trainer.max_epochs=1")[0] == 0
    assert Path("run/spectrum.png").exists()
    scores = pd.read_csv(io.StringIO(cli("score", "run", "photos", "data.resize=4")[1]))
    figures = json.loads(cli("eval", "run", "photos", "data.resize=4", "--json")[1])
    assert scores.image[0] == "0/00.png"
    assert figures["bits_per_dim"] == pytest.approx(-scores.log_prob.mean() / 16 / math.log(2))
    assert figures["log_prob_0_1"] == pytest.approx(
        16 * (8 - figures["bits_per_dim"]) * math.log(2)
    )


def test_the_tfd_recipe_reads_the_users_array(cli):
    np.save("faces.npy", bars(40, 0))
    assert "data.path" in cli("fit", "nice-paper-tfd")[2]
    words = ["data.path=faces.npy", "model.width=8", "trainer.max_epochs=1", "--out", "run"]
    assert cli("fit", "nice-paper-tfd", *words)[0] == 0
    assert flowzoo.load("run").layers[1].below.abs().sum() > 0


@pytest.mark.parametrize("mask", ["left", "odd", "mask.png", "mask.npy"])
def test_fill_keeps_what_it_sees_and_beats_the_mean(cli, run, mask):
    np.save("new.npy", pixels := bars(40, 1))
    hidden = named_mask("right" if "." in mask else mask, (1, 1, 4, 4))[0, 0].numpy()
    np.save("mask.npy", hidden)
    Image.fromarray(hidden).save("mask.png")
    np.save("holes.npy", pixels * ~hidden)
    for name in ("new", "holes"):
        assert cli("fill", run, f"{name}.npy", "--mask", mask, "-o", f"{name}-out.npy")[0] == 0
    filled = np.load("new-out.npy")[:, 0]
    assert np.array_equal(np.load("holes-out.npy")[:, 0], filled), "hidden pixels must not leak"
    assert np.array_equal(filled[:, ~hidden], pixels[:, ~hidden])
    truth = pixels[:, hidden].astype(float)
    assert np.mean((filled[:, hidden] - truth) ** 2) < 0.1 * np.mean((128 - truth) ** 2)


def test_the_masks():
    def mask(name):
        return named_mask(name, (50, 1, 8, 8))

    for one, other in (("top", "bottom"), ("left", "right"), ("odd", "even")):
        assert torch.equal(mask(one), ~mask(other))
    assert mask("top")[..., :4, :].all()
    assert mask("left")[..., :4].all()
    assert mask("centre")[0].sum() == mask("centre")[0, 0, 2:6, 2:6].sum() == 16
    assert mask("random").float().mean().item() == pytest.approx(0.75, abs=0.03)


def test_pictures_and_interpolation(cli, run):
    np.save("new.npy", pixels := bars(3, 1))
    assert cli("fill", run, "new.npy", "--mask", "centre", "-o", "filled.png")[0] == 0
    assert cli("sample", run, "-n", 5, "-o", "samples.png")[0] == 0
    assert Image.open("filled.png").format == Image.open("samples.png").format == "PNG"
    assert "Did you mean 'top'" in cli("fill", run, "new.npy", "--mask", "tpo", "-o", "x.png")[2]
    assert cli("interpolate", run, "new.npy", "--steps", 5, "-o", "walk.npy")[0] == 0
    walks = np.load("walk.npy").reshape(2, 5, 4, 4)
    assert np.array_equal(walks[:, 0], pixels[:2])
    assert np.array_equal(walks[:, -1], pixels[1:])
    np.testing.assert_allclose(walks[0, 2], pixels[:2].mean(0), atol=8)
    spreads = []
    for temperature in (1, 0.3):
        cli("sample", run, "-n", 200, "--temperature", temperature, "-o", "s.npy")
        spreads.append(np.load("s.npy").std())
    assert spreads[1] < 0.5 * spreads[0]
