"""Images' p-values: uniform for their own kind, and small for plainer ones too."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageDraw
from scipy import stats

import flowzoo


def speckled(count, seed, spread=30):
    pixels = np.random.default_rng(seed).normal(128, spread, (count, 1, 6, 6))
    return pixels.clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def flow():
    overrides = {"trainer.max_steps": 2, "model.width": 8}
    train, val = ((speckled(500, seed), np.arange(500) % 2) for seed in (0, 1))
    return flowzoo.fit(train, "nice", val=val, given="class", overrides=overrides, progress=False)


def test_uniform_without_labels_whatever_the_other_images(flow):
    images = speckled(500, 2)
    found = flow.outliers(images)
    assert list(found) == ["p_value"]
    assert stats.kstest(found.p_value, "uniform").statistic < 1.95 * np.sqrt(2 / 500)
    assert flow.outliers(images[7]).p_value[0] == pytest.approx(found.p_value[7], rel=1e-3)


def test_plainer_images_are_odd_though_likelier(flow):
    plain, usual = speckled(50, 3, spread=5), speckled(50, 4)
    assert flow.log_prob(plain, [0]).min() > flow.log_prob(usual, [0]).median()
    assert (flow.outliers(plain).p_value < 1e-3).all()


def test_an_image_with_nan_and_no_images(flow):
    images = torch.tensor(speckled(2, 5)).float()
    images[0, 0, 0, 0] = torch.nan
    assert flow.outliers(images).p_value.isna().tolist() == [True, False]
    assert flow.outliers(speckled(0, 0)).empty


def test_a_built_flow_is_calibrated_on_half_of_the_images():
    flow = flowzoo.calibrate(flowzoo.build("nice", (1, 6, 6), width=8), speckled(600, 0))
    p_value = flow.outliers(speckled(300, 1)).p_value
    assert stats.kstest(p_value, "uniform").statistic < 1.95 * np.sqrt(2 / 300)


def test_the_zoo_tells_a_folder_of_digits_from_clothes(cli, tmp_path):
    (tmp_path / "digits").mkdir()
    for digit in range(10):
        picture = Image.new("L", (28, 28))
        ImageDraw.Draw(picture).text((7, 0), str(digit), 255, font_size=24, stroke_width=0.4)
        picture.save(tmp_path / f"digits/{digit}.png")
    status, out, _ = cli("outliers", "glow-fashion-mnist", "digits")
    found = pd.read_csv(io.StringIO(out))
    assert (status, found.image[3]) == (0, "3.png")
    assert found.p_value.median() < 0.05


def test_the_zoo_s_stored_quantiles_fit_today_s_statistics():
    """If the statistics change, so must `oddness.METHOD`, and the zoo is calibrated again."""
    flow = flowzoo.load("glow-fashion-mnist")
    assert flow.outliers(flow.sample(3, torch.arange(10))).p_value.median() > 0.05
