import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import flowzoo
from flowzoo import FlowzooError
from flowzoo.testing import randomize


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    randomize(flowzoo.build("unf", 2, width=8, depth=1)).save(path)
    return path


def edited(saved, path, edit):
    with safe_open(saved, "pt") as file:
        description = json.loads(file.metadata()["flowzoo"])
    edit(description)
    save_file(load_file(saved), path, {"flowzoo": json.dumps(description)})
    return path


def conditioner(description):
    return description["architecture"]["layers"][2]["conditioner"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.update(format_version=3), "format version 3.*Upgrade"),
        (lambda d: d["plugins"][0].update(name="new", package="their-flows"), "'new'.*their-flows"),
        (lambda d: conditioner(d).update(width=9), "does not fit"),
        (lambda d: conditioner(d).update(width=1_000_000), "larger model than it stores"),
        (lambda d: conditioner(d).update(width="${oc.env:HOME}"), r"not '\$\{oc.env:HOME"),
        (lambda d: d.pop("codec"), "damaged"),
        (lambda d: d["architecture"].update(layers=["scale"] * 5000), "at most"),
    ],
)
def test_bad_metadata(saved, tmp_path, edit, message):
    with pytest.raises(FlowzooError, match=message):
        flowzoo.load(edited(saved, tmp_path / "bad.safetensors", edit))


@given(place=st.floats(0, 0.999), cut=st.booleans())
def test_damage_is_refused_or_harmless(saved, place, cut):
    data = bytearray(saved.read_bytes())
    index = int(place * len(data))
    data[index:] = b"" if cut else bytes([data[index] ^ 0x40]) + data[index + 1 :]
    damaged = saved.with_name("damaged.safetensors")
    damaged.write_bytes(data)
    try:
        flow = flowzoo.load(damaged)
    except FlowzooError:
        return
    x = 20 + torch.randn(4, 2)
    assert torch.equal(flow.log_prob(x), flowzoo.load(saved).log_prob(x))


def test_other_files_are_refused(tmp_path):
    torch.save({"weight": torch.ones(1)}, tmp_path / "pickled.pt")
    save_file({"weight": torch.ones(1)}, tmp_path / "other.safetensors")
    for name in ("pickled.pt", "other.safetensors"):
        with pytest.raises(FlowzooError, match="not a flowzoo model"):
            flowzoo.load(tmp_path / name)


def test_loading_leaves_the_random_state_alone(saved):
    state = torch.get_rng_state()
    flowzoo.load(saved)
    assert torch.equal(torch.get_rng_state(), state)


def test_scaling_stays_in_float64_under_half_weights(saved, tmp_path):
    flow = flowzoo.load(saved)
    scale = flow.codec.scaler.scale.clone()
    flow.half().save(tmp_path / "half.safetensors")
    again = flowzoo.load(tmp_path / "half.safetensors")
    assert again.dtype == torch.float32
    assert torch.equal(again.codec.scaler.scale, scale)


FORMAT_1 = Path(__file__).with_name("format1")
RECORDED = json.loads((FORMAT_1 / "scores.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_files_of_format_1_keep_their_scores(name):
    """These files were written once, and every later version must read them. Never remake them."""
    flow, recorded = flowzoo.load(FORMAT_1 / f"{name}.safetensors").double(), RECORDED[name]
    rows = torch.tensor(recorded["rows"], dtype=torch.float64)
    rows = rows.byte() if rows.ndim == 4 else rows
    scores = flow.log_prob(rows, recorded["context"])
    assert scores.tolist() == pytest.approx(recorded["log_prob"], abs=1e-5)


@pytest.mark.parametrize("name", ["any-order", "unf"])
def test_files_of_format_2_keep_their_scores(name):
    """Nor these. Their table has dates, heaps, rules, a pool and an identifier."""
    folder = Path(__file__).with_name("format2")
    flow = flowzoo.load(folder / f"{name}.safetensors").double()
    recorded = json.loads((folder / "scores.json").read_text())[name]
    assert flow.log_prob(pd.read_csv(folder / "rows.csv")).tolist() == pytest.approx(
        recorded, abs=1e-5
    )
    assert list(flow.sample_frame(1)) == list(pd.read_csv(folder / "rows.csv"))
