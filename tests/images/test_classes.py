"""Class-conditional image models."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import flowzoo

SMALL = {"model.depth": 2, "model.width": 8, "model.levels": 1, "trainer.max_steps": 300}
WORDS = [f"{key}={value}" for key, value in SMALL.items()]


def shades(count):
    """Dark images and bright ones in turn."""
    levels = 60 + 120 * (np.arange(count) % 2)[:, None, None]
    return np.random.default_rng(0).normal(levels, 8, (count, 4, 4)).astype(np.uint8)


def test_folders_are_classes_in_every_command(cli):
    for i, image in enumerate(shades(100)):
        (folder := Path("photos", ["dark", "Bright"][i % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{i:03}.png")
    assert cli("fit", "photos", "--model=glow", "--given=class", "--out=run", *WORDS)[0] == 0
    for given, level in {"class=dark": 60, "Class=bright": 180}.items():
        assert cli("sample", "run", "--given", given, "-o", "some.npy")[0] == 0
        assert np.median(np.load("some.npy")) == pytest.approx(level, abs=20)
    assert cli("sample", "run", "-o", "each.npy")[0] == 0
    assert np.median(np.load("each.npy")[::2]) > np.median(np.load("each.npy")[1::2]) + 80
    assert "Bright, dark" in cli("sample", "run", "--given", "class=cat", "-o", "x.png")[2]

    assert cli("score", "run", "photos", "-o", "scores.csv")[0] == 0
    mean = json.loads(cli("eval", "run", "photos", "--json")[1])["log_prob"]
    assert pd.read_csv("scores.csv").log_prob.mean() == pytest.approx(mean)
    assert "data.label" in cli("eval", "run", "photos/dark")[2]
    right, wrong = (
        json.loads(cli("eval", "run", "photos/dark", f"data.label={label}", "--json")[1])[
            "log_prob"
        ]
        for label in ("dark", "bright")
    )
    assert right > wrong + 1
    assert cli("fill", "run", "photos", "--mask=top", "-n", 2, "-o", "filled.npy")[0] == 0
    assert cli("interpolate", "run", "photos", "-n", 2, "-o", "walk.png")[0] == 0


def test_numbered_classes_keep_their_numbers(tmp_path, cli):
    images, labels = shades(100), 3 + 4 * (np.arange(100) % 2)
    flow = flowzoo.fit((images, labels), "realnvp", given="class", overrides=SMALL, progress=False)
    flow.save("model.safetensors")
    flow = flowzoo.load("model.safetensors")
    assert flow.sample(50, 3).median() < 100 < flow.sample(50, {"class": 7}).median()
    np.savez("floats.npz", images=images[1::2], labels=labels[1::2].astype(float))
    found = json.loads(cli("eval", "model.safetensors", "floats.npz", "--json")[1])["log_prob"]
    assert found == pytest.approx(flow.log_prob(images[1::2], 7).mean().item(), 1e-5)
    np.savez("other.npz", images=images, labels=labels + 1)
    assert "Unknown class '4'" in cli("eval", "model.safetensors", "other.npz")[2]


def test_images_without_classes():
    with pytest.raises(flowzoo.FlowzooError, match="no classes"):
        flowzoo.fit(shades(20), "glow", given="class")


def test_glow_refuses_a_table():
    with pytest.raises(flowzoo.FlowzooError, match="takes images"):
        flowzoo.build("glow", 4)


@pytest.mark.parametrize(
    "labels", [np.eye(20)[:, :2], np.arange(20) / 2, [np.nan, 1] * 10, [None, "a"] * 10]
)
def test_labels_that_are_no_classes(labels):
    with pytest.raises(flowzoo.FlowzooError, match=r"one label each|a whole number or a name"):
        flowzoo.fit((shades(20), labels), "glow", given="class")
