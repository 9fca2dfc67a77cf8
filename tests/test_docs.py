"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import flowzoo
from flowzoo.config.settings import DataSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
IDX_OF_BYTES = 0x800  # what one of MNIST's files starts with, plus its number of axes


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(text):
    """The words after `flowzoo`, of each line that is a command. It may follow a prompt."""
    lines = re.findall(r"^(?:\$ )?flowzoo (.*)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def write_penguins():
    """Made up, with the columns of the Palmer table."""
    rng, count = np.random.default_rng(0), 90
    kind = np.arange(count) % 3
    table = pd.DataFrame(
        {
            "species": np.array(["Adelie", "Chinstrap", "Gentoo"])[kind],
            "island": rng.choice(["Biscoe", "Dream", "Torgersen"], count),
            "bill_length_mm": rng.normal(39 + 4 * kind, 3).round(1),
            "bill_depth_mm": rng.normal(18 - kind, 1).round(1),
            "flipper_length_mm": rng.normal(190 + 10 * kind, 6).round(),
            "body_mass_g": 25 * rng.normal(150 + 20 * kind, 15).round(),
            "sex": rng.choice(["female", "male"], count),
            "year": rng.integers(2007, 2010, count),
        }
    )
    table.loc[::15, "sex"] = table.loc[::30, "bill_length_mm":"body_mass_g"] = np.nan
    table.to_csv("penguins.csv", index=False, na_rep="NA")


def write_housing():
    """Made up, with the columns of the California table that the docs name."""
    rng, count = np.random.default_rng(0), 120
    names = ["longitude", "latitude", "median_income", "housing_median_age", "median_house_value"]
    values = rng.normal([-120, 36, 6, 40, 2e5], [2, 2, 2, 10, 4e4], (count, 5)).round(2)
    table = pd.DataFrame(values, columns=names)
    table["ocean_proximity"] = rng.choice(["INLAND", "NEAR BAY"], count)
    table.loc[::7, "latitude"] = np.nan
    table[:90].to_csv("housing.csv", index=False)
    table[90:].to_csv("new.csv", index=False)


def write_images():
    """Noise: two folders of photographs, and MNIST's files where a run looks for them."""
    rng = np.random.default_rng(0)
    for folder in map(Path, ("photos", "others")):
        folder.mkdir()
        for i, pixels in enumerate(rng.integers(256, size=(12, 9, 12, 3), dtype=np.uint8)):
            Image.fromarray(pixels).save(folder / f"{i}.png")
    raw = Path(DataSettings().root).expanduser() / "MNIST/raw"
    raw.mkdir(parents=True)
    digits, labels = rng.integers(256, size=(40, 8, 8)), np.arange(40) % 10
    for split in ("train", "t10k"):
        for name, array in {"images-idx3": digits, "labels-idx1": labels}.items():
            header = np.array([IDX_OF_BYTES + array.ndim, *array.shape], ">i4")
            content = header.tobytes() + array.astype(np.uint8).tobytes()
            (raw / f"{split}-{name}-ubyte").write_bytes(content)


# For each page whose commands all run: what writes its files, and what makes each `fit` quick.
WALKS = {
    "docs/images.md": (write_images, ["trainer.max_steps=2", "model.depth=1", "model.width=4"]),
    "docs/questions.md": (write_housing, ["trainer.max_steps=2"]),
    "docs/start.md": (write_penguins, ["trainer.max_steps=2"]),
    "docs/tables.md": (write_penguins, ["trainer.max_steps=2"]),
}


@pytest.mark.parametrize("page", WALKS)
def test_commands(page, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_files, quick = WALKS[page]
    write_files()
    lines = commands((ROOT / page).read_text())
    assert lines
    for words in lines:
        status, _, messages = cli(*words, *(quick if words[0] == "fit" else []))
        assert status == 0, (words, messages)
        for flag, path in pairwise(words):
            if flag in ("-o", "--out"):
                assert Path(path).exists(), words
    if page == "docs/questions.md":
        exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/plugins.md", "docs/zoo.md"])
def test_examples(page, plugin, cli):
    """Blocks marked bash and python, in a folder with a `my.csv`."""
    size = np.random.default_rng(0).lognormal(size=60)
    pd.DataFrame(
        {"size": size, "mass": np.where(size < 3, size + np.sin(9 * size), np.nan)}
    ).to_csv("my.csv", index=False)
    for line in "".join(blocks(page, "bash")).splitlines():
        program, *words = shlex.split(line, comments=True)
        assert (program, cli(*words)[0]) == ("flowzoo", 0), line
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    flow = names["flow"]
    assert flow.log_prob(flow.sample(5)).isfinite().all()
    if page == "docs/plugins.md":
        assert pd.read_csv("penalized/history.csv").latent_spread.iloc[-1] > 0


@pytest.mark.thorough
def test_the_evidence_example_against_a_grid():
    (code,) = (b for page in PAGES for b in blocks(page, "python") if "fit_density(" in b)
    exec(code, names := {})
    cell, fitted = 0.005, names["fitted"]
    grid = np.mgrid[cell / 2 : 10 : cell, cell / 2 : 1.5 : cell].reshape(2, -1).T
    truth = np.logaddexp.reduce(names["log_posterior"](grid)) + 2 * np.log(cell)
    assert fitted.log_z == pytest.approx(truth, abs=0.03)
    assert [mode.mass for mode in fitted.modes[:2]] == pytest.approx([0.5, 0.5], abs=0.03)


def test_the_model_file_of_the_config_page(tmp_path):
    (text,) = (block for block in blocks("docs/config.md", "yaml") if "base:" in block)
    (tmp_path / "my-model.yaml").write_text(text)
    layers = flowzoo.build(str(tmp_path / "my-model.yaml"), 2).architecture["layers"]
    names = [layer["name"] for layer in layers]
    assert names == ["asinh", "cholesky", *["coupling"] * 6, "soft-tails"]


def test_the_tutorial_shows_the_example_package():
    """tests/test_release.py installs and runs that package."""
    page, package = (ROOT / "docs/tutorial.md").read_text(), ROOT / "plugins/example"
    shown = dict(re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL | re.MULTILINE))
    files = [path for ending in ("py", "yaml", "toml") for path in package.rglob(f"*.{ending}")]
    assert shown == {path.relative_to(package).as_posix(): path.read_text() for path in files}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
