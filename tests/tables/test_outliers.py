"""P-values against the uniform distribution, and oddest columns against planted faults."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch import Trainer
from scipy import stats

import flowzoo
from flowzoo import FlowzooError
from flowzoo.flow.oddness import Calibration
from flowzoo.registry import factory

OLD_FILES = Path(__file__).parents[1] / "flow/format2"


def table(count, seed):
    """`twin` follows `size`, which `third` confirms. `price` has a cap, and `extra` has gaps."""
    rng = np.random.default_rng(seed)
    size, noise = rng.normal(size=count), rng.normal(size=(5, count))
    columns = {"size": size, "twin": size + noise[0] / 10, "third": size + noise[1] / 10}
    columns["price"] = np.minimum(1e5 * (5 + size + noise[2] / 3), 6e5)
    columns["extra"] = np.where(rng.random(count) < 0.1, np.nan, noise[3])
    columns["site"] = rng.choice(["a", "b", "c"], count)
    return pd.DataFrame(columns, index=rng.permutation(count) + 1000)


def quick(data, model=None, steps=1, **options):
    overrides = {"trainer.max_steps": steps, "model.width": 16}
    return flowzoo.fit(data, model, overrides=overrides, progress=False, **options)


def assert_uniform(p_values, held):
    """By the two-sample Kolmogorov-Smirnov bound at 0.1%, since `held` rows set the p-values."""
    bound = 1.95 * np.sqrt(1 / len(p_values) + 1 / held)
    assert stats.kstest(p_values, "uniform").statistic < bound


@pytest.fixture(scope="module", params=["any-order", "unf"])
def flow(request):
    steps = {"any-order": 120, "unf": 40}[request.param]
    return quick(table(1000, 0), request.param, steps, val=table(1000, 1))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("outliers") / "model.safetensors"
    quick(table(300, 0), "any-order").save(path)
    return path


def test_uniform_on_new_rows_and_on_the_cap_and_with_gaps(flow):
    rows = table(3000, 2)
    p_value = flow.outliers(rows, explain=False).p_value
    assert p_value.index.equals(rows.index)
    assert_uniform(p_value, 1000)
    for special in (rows.price == 6e5, rows.extra.isna()):
        assert 0.1 < (p_value[special] < 0.25).mean() < 0.45


@pytest.mark.parametrize("column", ["size", "price", "extra"])
def test_gross_faults_are_named_and_still_rank(flow, column):
    rows = table(30, 3).dropna().query("price < 6e5")[:4]
    rows[column] -= rows[column].std() * np.array([30, 1e3, 1e6, 1e12])
    found = flow.outliers(rows)
    assert (found.oddest_column == column).all()
    assert (found.p_value.diff()[1:] < 0).all()
    assert found.p_value.iloc[0] < 1e-3
    assert found.p_value.iloc[2] < 1e-5


@pytest.mark.parametrize("column", ["size", "twin"])
def test_a_usual_value_that_is_odd_in_its_row(flow, column):
    rows = table(100, 4).query("0.8 < abs(size) < 1.5")[:20]
    found = flow.outliers(rows.assign(**{column: -rows[column]}))
    assert (found.p_value < 0.01).all()
    assert (found.oddest_column == column).mean() >= 0.9


def test_a_row_that_does_not_belong_on_the_cap(flow):
    found = flow.outliers(table(300, 4).query("size < -1")[:20].assign(price=6e5))
    assert (found.p_value < 0.05).mean() >= 0.9
    assert (found.oddest_column == "price").mean() >= 0.9


def test_a_row_depends_on_no_other_and_on_no_seed(flow, tmp_path):
    rows = table(12, 5)
    rows.iloc[::2, 1] += 2
    state, together = torch.get_rng_state(), flow.outliers(rows)
    assert torch.equal(state, torch.get_rng_state())
    flow.save(tmp_path / "model")
    torch.manual_seed(99)
    again = flowzoo.load(tmp_path / "model").train()
    apart = pd.concat([again.outliers(rows[:1]), again.outliers(rows[:0:-1])[::-1]])
    pd.testing.assert_frame_equal(apart, together, rtol=1e-3, atol=0)
    assert again.training
    assert flow.outliers(rows[:0]).shape == (0, 2)


def test_impossible_cells_unexpected_gaps_and_new_labels(flow):
    rows = table(3, 6)
    rows.iloc[0, 2], rows.iloc[1, 1], rows.iloc[2, 5] = np.inf, np.nan, "moon"
    found = flow.outliers(rows)
    assert found.oddest_column.tolist() == ["third", "twin", "site"]
    assert found.p_value.iloc[:2].tolist() == [0, 1 / 2001]
    assert found.p_value.iloc[2] < 0.002


def test_a_wide_float32_table():
    def chain(count):
        return (torch.randn(count, 1) + torch.randn(count, 20) / 10).numpy()

    flow, rows = quick(pd.DataFrame(chain(1000)), "maf"), chain(20)
    rows[np.arange(20), np.arange(20)] += 1.5  # a usual value for its column
    assert flow.outliers(rows).oddest_column.tolist() == list(range(20))


@pytest.mark.parametrize("model", ["any-order", pytest.param("unf", marks=pytest.mark.thorough)])
def test_a_conditional_model_judges_a_row_given_its_context(model):
    flow = quick(table(1000, 0), model, 60, val=table(500, 1), given=["size", "site"], drop="price")
    rows = table(1000, 2)
    assert_uniform(flow.outliers(rows, explain=False).p_value, 500)
    odd = rows.query("abs(size) > 1")[:10].assign(twin=lambda rows: -rows.twin)
    odd.iloc[0, 0] = np.nan
    found = flow.outliers(odd)
    assert (found.p_value < 0.01).all()
    assert found.oddest_column.tolist() == ["size"] + ["twin"] * 9
    both = pd.concat([rows[:5], odd])
    pd.testing.assert_frame_equal(flow.outliers(both)[5:], found, rtol=1e-3, atol=0)


def test_rows_that_tie_get_the_chance_of_one_at_least_as_odd():
    kinds = pd.DataFrame({"a": list("xxyy"), "b": list("uvuv")})
    chances = np.array([0.6, 0.25, 0.1, 0.05])
    rows = kinds.sample(6000, replace=True, weights=chances, random_state=0)
    p_value = quick(rows[:1000], val=rows[1000:]).outliers(kinds).p_value.to_numpy()
    assert p_value == pytest.approx((p_value[:, None] >= p_value) @ chances, abs=0.02)


def test_weights_set_the_population():
    """Rows from N(0, 2²), weighted to stand for N(0, 1)."""
    x = np.random.default_rng(0).normal(0, 2, 4000)
    rows = pd.DataFrame({"x": x, "w": np.exp(-3 / 8 * x**2)})
    flow = quick(rows[:1000], "maf", val=rows[1000:], weight="w")
    assert_uniform(flow.outliers(pd.DataFrame({"x": torch.randn(2000)})).p_value, 1500)


@pytest.mark.parametrize("held", [2, 5, 30])
def test_few_validation_rows_are_uniform_over_many_fits(held):
    draws = torch.empty(600, held + 5).exponential_(1 / 0.2)
    found = [Calibration.of(d[:held], None, held, {}).p_values(d[held:]) for d in draws]
    for level in (0.01, 0.05, 0.2, 0.5):
        assert (torch.cat(found) < level).double().mean() == pytest.approx(level, abs=0.05)
    assert (torch.cat(found) < 0.01).double().mean() < 0.025


def test_the_smallest_table():
    flow = quick(table(10, 0)[["size", "twin"]])
    usual, gross = flow.outliers(pd.DataFrame({"size": [0, 1e4], "twin": [0, 0]})).p_value
    assert usual > 0.1 > 1e-4 > gross


@given(st.lists(st.integers(0, 30), min_size=1, max_size=400))
def test_a_held_out_row_gets_its_rank(values):
    oddness = torch.tensor(values) / 10
    found = Calibration.of(oddness, None, 1, {}).p_values(oddness)
    rank = (oddness[:, None] <= oddness).sum(1) / (len(values) + 1)
    assert found.where(oddness > oddness.min(), rank) == pytest.approx(rank, abs=0.025)


def test_the_command_passes_other_cells_through(saved, cli):
    rows = table(40, 7).assign(note="007")
    rows.iloc[3, 0] = np.nan
    rows.to_csv("rows.csv", index=False)
    status, out, err = cli("outliers", saved, "rows.csv")
    assert status == 0
    assert [line.rsplit(",", 2)[0] for line in out.split()] == Path("rows.csv").read_text().split()
    expected = flowzoo.load(saved).outliers(rows).reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(out)).iloc[:, -2:], expected)
    assert "Row 4: 'size' is empty" in err
    assert f"{(expected.p_value < 0.01).sum()} of 40 rows" in err
    Path("done.csv").write_text(out)
    assert "already has a column 'p_value'" in cli("outliers", saved, "done.csv")[2]
    assert "also an input" in cli("outliers", saved, "rows.csv", "-o", "rows.csv")[2]


def test_an_older_file_says_how_and_gets_a_calibration(cli):
    old = OLD_FILES / "unf.safetensors"
    flowzoo.load(old).sample_frame(100).to_csv("held.csv", index=False)
    status, _, err = cli("outliers", old, "held.csv")
    assert (status, "flowzoo calibrate MODEL DATA -o" in err) == (2, True)
    assert cli("calibrate", old, "held.csv", "-o", "new.safetensors")[0] == 0
    assert cli("outliers", "new.safetensors", "held.csv", "-o", "found.parquet")[0] == 0
    assert "exists" in cli("calibrate", old, "held.csv", "-o", "new.safetensors")[2]
    flowzoo.calibrate(old, "held.csv", out="same.safetensors")
    assert Path("same.safetensors").read_bytes() == Path("new.safetensors").read_bytes()
    before, after = map(safetensors.torch.load_file, (old, "new.safetensors"))
    torch.testing.assert_close(after, before, rtol=0, atol=0)


def test_a_run_folder_is_calibrated_on_its_own_validation_rows(cli):
    table(60, 0).to_csv("rows.csv", index=False)
    quick("rows.csv", out="run")
    assert cli("calibrate", "run", "-o", "again.safetensors")[0] == 0
    assert flowzoo.load("again.safetensors").calibration == flowzoo.load("run").calibration


def test_a_built_flow_and_further_training(tmp_path):
    flow, rows = flowzoo.build("maf", 2, width=8), torch.randn(500, 2)
    with pytest.raises(FlowzooError, match=r"flowzoo\.calibrate"):
        flow.outliers(rows)
    with pytest.raises(FlowzooError, match="at least 20 rows"):
        flowzoo.calibrate(flow, rows[:5])
    flowzoo.calibrate(flow, rows, out=tmp_path / "model")
    assert_uniform(flowzoo.load(tmp_path / "model").outliers(torch.randn(500, 2)).p_value, 500)
    trainer = Trainer(max_steps=1, logger=False, enable_checkpointing=False, accelerator="cpu")
    trainer.fit(flowzoo.FlowModule(flow), flowzoo.TableDataModule(rows))
    with pytest.raises(FlowzooError, match="no calibration"):
        flow.outliers(rows)


def test_a_built_flow_with_a_context():
    flow = flowzoo.build("maf", 2, context=1, width=8)
    rows, new, context = torch.randn(300, 2), torch.randn(300, 2), torch.randn(300, 1)
    with pytest.raises(FlowzooError, match="needs a context"):
        flowzoo.calibrate(flow, rows)
    assert_uniform(flowzoo.calibrate(flow, rows, context).outliers(new, context).p_value, 300)


@pytest.mark.parametrize("damage", [{"shares": [2.0]}, {"tail": 0}, {"fitted": {"samples": 9}}])
def test_a_damaged_calibration(saved, tmp_path, damage):
    with safetensors.safe_open(saved, "pt") as file:
        description = json.loads(file.metadata()["flowzoo"])
    description["outliers"] |= damage
    metadata = {"flowzoo": json.dumps(description)}
    safetensors.torch.save_file(safetensors.torch.load_file(saved), tmp_path / "bad", metadata)
    with pytest.raises(FlowzooError, match="damaged"):
        flowzoo.load(tmp_path / "bad").outliers(table(2, 0))


@pytest.mark.parametrize("name", ["unf-grid", "cnf-paper-grid"])
def test_the_zoo_s_stored_quantiles_fit_today_s_oddness(name):
    rows = factory("dataset", {"name": "grid"})().load(Path()).test[:1000]
    assert_uniform(flowzoo.load(name).outliers(rows, explain=False).p_value, 5000)
