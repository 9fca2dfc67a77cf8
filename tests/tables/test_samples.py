"""Samples stand in for the file: in its form, within its edges and rules, and nobody's own."""

import struct
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import flowzoo
from flowzoo.config.settings import DataSettings
from flowzoo.media import load_data
from flowzoo.tables.infer.steps import find_step

MODELS = ["any-order", "unf"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def columns_of(frame, **settings):
    codec = load_data(DataSettings(**settings), 0, pd.DataFrame(frame)).codec
    return {column.name: column for column in codec.table}


@given(
    step=st.sampled_from([1e-4, 0.01, 0.05, 0.25, 1, 3, 25, 1000]),
    spread=st.sampled_from([8, 100, 10_000]),
    seed=st.integers(0, 99),
)
def test_the_step_is_found_whatever_the_ties(step, spread, seed):
    counts = np.random.default_rng(seed).normal(0, spread, 1500).round()
    counts[:600] = 7  # one heavy value
    assert columns_of({"x": (counts * step).round(6)})["x"].step == step


def test_a_few_finer_values_do_not_set_the_step(rng):
    values = rng.normal(1015, 10, 5000).round()
    values[:6] += 2 / 3
    assert columns_of({"x": values})["x"].step == 1


@pytest.mark.parametrize("model", MODELS)
def test_samples_have_the_frames_steps_types_and_labels(quick, rng, model):
    frame = pd.DataFrame(
        {
            "price": rng.lognormal(3, 0.6, 500).round(2),
            7: (25 * rng.integers(20, 80, 500)).astype("int16"),
            "small": rng.normal(size=500).round(1).astype("float32"),
            "count": pd.Series(rng.poisson(30, 500), dtype="Int64").mask(rng.random(500) < 0.2),
            "ok": rng.random(500) < 0.5,
            "size": pd.Categorical(rng.choice(["S", "M", "L"], 500), ["S", "M", "L"], ordered=True),
            "account": rng.choice([2**62 + 1, 2**62 + 2], 500),
            "word": rng.choice(["a", "b"], 500),
        }
    )
    frame["gross"] = frame.price + 0.1
    flow = quick(frame, model=model)
    samples = flow.sample_frame(3000)
    assert samples.dtypes.to_dict() == frame.dtypes.to_dict()
    assert (samples[["price", "gross"]] == samples[["price", "gross"]].round(2)).all().all()
    assert (samples[7] % 25 == 0).all()
    assert set(samples.account) == set(frame.account)
    assert flow.log_prob(samples).isfinite().all()


def test_numbered_columns_answer_to_their_numbers(quick, rng):
    frame = pd.DataFrame(rng.normal(size=(100, 3)))
    assert list(quick(frame, given=0, drop=[2]).sample_frame(1, {0: 0.5})) == [0, 1]
    flow = quick(frame[[1, 2]])
    assert flow.log_prob(frame).equal(flow.log_prob(frame[[1, 2]].to_numpy()))


def test_codes_and_identifiers_in_a_file(cli, rng):
    frame = pd.DataFrame(
        {
            "id": np.arange(400) + 1,
            "ticket": [f"{k:08}" for k in rng.choice(10**6, 400, replace=False)],
            "zip": rng.choice(["02139", "10001", "00501"], 400),
            "email": [f"person{k}@example.org" for k in range(400)],
            "account": rng.choice([1234567890123456789, 1234567890123456790], 400),
        }
    )
    frame.to_csv("rows.csv", index=False)
    flowzoo.fit("rows.csv", overrides={"trainer.max_steps": 1}, progress=False).save(
        "m.safetensors"
    )
    cli("sample", "m.safetensors", "-n", 70_000, "-o", "new.csv")  # more than one chunk
    samples, texts = pd.read_csv("new.csv", dtype=str), frame.astype(str)
    assert list(samples) == list(frame)
    for name in ("zip", "account"):
        assert set(samples[name]) == set(texts[name])
    for name in ("id", "ticket", "email"):
        assert samples[name].is_unique
        assert not samples[name].isin(texts[name]).any()
    assert (samples.ticket.str.len() == 8).all()


@pytest.mark.parametrize("unit", [5, 1000])
def test_heaps_stay(quick, rng, unit):
    values = rng.normal(100 * unit, 30 * unit, 4000)
    values = np.where(rng.random(4000) < 0.7, (values / unit).round() * unit, values.round())
    samples = quick(pd.DataFrame({"x": values})).sample_frame(8000).x
    assert (samples % unit == 0).mean() == pytest.approx((values % unit == 0).mean(), abs=0.03)


@pytest.mark.parametrize("model", MODELS)
def test_hard_edges_hold_and_a_row_just_past_one_is_scored(quick, rng, model):
    frame = pd.DataFrame(
        {
            "psi": rng.vonmises(np.pi, 3, 3000),
            "phase": rng.uniform(0, 2 * np.pi, 3000),
            "even": rng.uniform(-3, 7.5, 3000),
            "cut": 40 - rng.exponential(3, 3000),
        }
    )
    flow = quick(frame, model=model)
    samples = flow.sample_frame(20_000)
    assert (samples.min() >= [-np.pi, 0, -3, -np.inf]).all()
    assert (samples.max() <= [np.pi, 2 * np.pi, 7.5, 40]).all()
    assert flow.log_prob(frame[:5].assign(even=7.6, phase=-0.01)).gt(-80).all()
    declared = quick(frame, model=model, overrides={"data.kinds.even": [-3, 7.5]})
    assert declared.log_prob(frame[:5].assign(even=7.6)).isinf().all()


@given(seed=st.integers(0, 999), count=st.sampled_from([50, 150, 400, 3000]))
def test_a_bell_has_no_edge(seed, count):
    column = columns_of({"x": 1000 * np.random.default_rng(seed).normal(size=count)})["x"]
    assert (column.low, column.high) == (None, None)


@pytest.mark.parametrize("model", ["any-order", "unf", "maf", "nice"])
def test_no_sample_is_wild(quick, rng, model):
    frame = pd.DataFrame(rng.normal(size=(300, 2)))
    heavy = {"model.prior": {"name": "student-t", "df": 1.0}}
    flow = quick(frame, model=model, overrides=heavy)
    width = frame.max() - frame.min()
    assert flow.decode(flow.prior().sample((5000,))).abs().max() > 100, "or nothing is tested"
    samples = flow.sample_frame(5000)
    assert ((samples > frame.min() - width) & (samples < frame.max() + width)).all().all()


def test_rounding_noise_makes_no_new_value(quick, rng):
    u = rng.uniform(1, 9, 500)
    frame = pd.DataFrame(
        {"a": u, "t0": (u + 0.3) - u, "dose": (u + rng.choice([0.1, 0.7], 500)) - u}
    )
    flow = quick(frame)
    assert [column.levels for column in flow.codec.columns[1:]] == [[0.3], [0.1, 0.7]]
    assert flow.log_prob(frame.round(9)).allclose(flow.log_prob(frame), atol=1e-3)
    assert flow.log_prob(frame).min() > -10


def ruled_table(rng, count=2000):
    town, kind = rng.integers(0, 30, count), rng.integers(0, 4, count)
    low, (a, b) = rng.normal(size=count), rng.poisson(0.7, (2, count))
    return pd.DataFrame(
        {
            "country": [f"land {k % 4}" for k in town],
            "town": [f"town {k}" for k in town],
            "postcode": 1000 + 137 * town**2 + town,
            **{f"is_{k}": (kind == k).astype(int) for k in range(4)},
            "high": low + rng.exponential(size=count),
            "low": low,
            "alone": a + b == 0,
            "a": a,
            "b": b,
        }
    )


def test_rules_are_listed_and_kept_before_any_training(quick, rng):
    frame = ruled_table(rng)
    flow = quick(frame, 1)
    details = {name: text for name, _, text in flow.codec.summary()}
    wanted = {
        "country": "fixed by town",
        "is_3": "one-hot",
        "high": "at least low",
        "alone": "fixed by a and b",
    }
    assert all(words in details[name] for name, words in wanted.items()), details
    s = flow.sample_frame(4000)
    places = ["country", "town", "postcode"]
    assert len(s.merge(frame[places].drop_duplicates(), on=places)) == len(s)
    assert (s.filter(like="is_").sum(axis=1) == 1).all()
    assert (s.low <= s.high).all()
    assert (s.alone == (s.a + s.b == 0)).mean() > 0.98


def test_other_models_and_given_columns_keep_rules_too(quick, rng):
    frame = ruled_table(rng)[["country", "town", "low", "high"]]
    samples = quick(frame, model="unf").sample_frame(1000)
    assert (samples.low <= samples.high).all()
    assert (
        samples.town.str[5:].astype(int) % 4 == samples.country.str[5:].astype(int)
    ).mean() > 0.995
    samples = quick(frame, given="town").sample_frame(300, {"town": "town 5"})
    assert set(samples.country) == {"land 1"}


@given(seed=st.integers(0, 999), count=st.sampled_from([30, 200, 2000]))
def test_independent_columns_have_no_rules(seed, count):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"c{k}": rng.geometric(0.5, count).clip(max=k + 2) for k in range(5)})
    frame = frame.assign(
        x=rng.normal(size=count), y=rng.normal(4, 1, count), f=rng.random(count) < 0.03
    )
    assert load_data(DataSettings(), 0, frame).codec.layout.rules == []


@pytest.mark.parametrize("model", [*MODELS, "cnf-paper"])
def test_nobodys_own_value_is_stored_or_sampled(quick, rng, tmp_path, model):
    frame = pd.DataFrame(
        {
            "note": [f"private note {k}" for k in range(150)] + ["none"] * 851,
            "site": rng.choice(["a", "b"], 1001),
            "wealth": rng.lognormal(10, 0.5, 1001).round(3),
            "boss": rng.choice(["Ada Example"] + ["nobody"] * 400, 1001),
        }
    )
    frame.loc[7, "wealth"] = 187654321.37
    assert 0 < (frame.boss != "nobody").sum() < 5
    flow = quick(frame, model=model, given="boss", out=tmp_path)
    for path in (path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".html"):
        content = path.read_bytes()
        for secret in (b"private note", b"Ada", b"187654321", struct.pack("d", 187654321.37)):
            assert secret not in content, path
    stored = load_file(tmp_path / "model.safetensors").values()
    numbers = np.concatenate([tensor.double().flatten() for tensor in stored])
    assert not np.isin(frame.wealth, numbers).any()
    samples = flow.sample_frame(5000, {"boss": "nobody"})
    assert (set(samples.note), set(samples.site)) == ({"none", "(other)"}, {"a", "b"})
    assert samples.wealth.max() < 1e6
    new, rare = (
        flow.log_prob(frame[:1].assign(note=note)) for note in ("unseen", "private note 3")
    )
    assert new == rare > -np.inf
    assert flow.log_prob(frame[:1].assign(site="c")).isfinite().all()


def test_min_count_is_the_users_to_lower():
    frame = {"word": ["a"] * 50 + ["b"] * 2}
    assert columns_of(frame)["word"].levels == ["a", "(other)"]
    assert columns_of(frame, min_count=2)["word"].levels == ["a", "b"]


def test_labels_match_in_any_unicode_form_and_with_our_apostrophe(cli, quick):
    frame = pd.DataFrame({"w": ["caf\u00e9", "cafe\u0301", "=x", "-a"] * 20})
    flow = quick(frame)
    assert len(flow.codec.columns[0].levels) == 3
    flow.save("m.safetensors")
    cli("sample", "m.safetensors", "-o", "new.csv")
    assert "'=x" in Path("new.csv").read_text("utf-8")
    for rows in (frame, pd.read_csv("new.csv")):
        assert flow.log_prob(rows).min() > -3


def test_a_model_remembers_the_marks_for_an_empty_cell(cli, quick, rng):
    values = np.where(rng.random(200) < 0.2, -999, rng.normal(size=200).round(2))
    pd.DataFrame({"x": values, "y": rng.normal(size=200)}).to_csv("rows.csv", index=False)
    quick("rows.csv", overrides={"data.missing": ["-999"]}).save("m.safetensors")
    cli("fill", "m.safetensors", "rows.csv", "-o", "filled.csv")
    assert pd.read_csv("filled.csv").x.min() > -10


def test_a_few_values_beside_a_common_one_are_not_stored(quick, rng, tmp_path):
    frame = pd.DataFrame({"x": rng.normal(size=600), "gift": 0.0, "refund": 0.0, "bonus": np.nan})
    frame.loc[3, ["gift", "refund", "bonus"]] = 98765, 81234.5, 73519.37
    frame.loc[4, "refund"] = 1777.25
    flow = quick(frame)
    flow.save(tmp_path / "m")
    assert not any(v in (tmp_path / "m").read_bytes() for v in (b"98765", b"81234", b"73519"))
    assert (flow.sample_frame(3000)[["gift", "refund"]] == 0).all().all()
    assert flow.log_prob(frame).min() > -60


def test_a_far_value_of_a_column_that_others_nearly_fix_scores_moderately(quick, rng):
    a = rng.normal(size=500)
    frame = pd.DataFrame(
        {"g": rng.choice(["x", "y"], 500), "a": a, "b": a + 0.15 * rng.normal(size=500)}
    )
    flow = quick(frame)
    for far in (50, 1e6, 1e12):
        assert flow.log_prob(frame[:3].assign(b=far)).min() > -150


def test_narrow_types_empty_identifiers_and_numbered_codes(quick, rng):
    codes = rng.choice(np.arange(10_000, 99_999), 200, replace=False)
    frame = pd.DataFrame(
        {
            "level": rng.normal(200, 25, 2000).clip(0, 254).astype("uint8"),
            "comment": [f"remark {k}" if k % 10 == 0 else None for k in range(2000)],
            "zip_code": codes[rng.zipf(1.4, 2000) % 200],
        }
    )
    samples = quick(frame).sample_frame(5000)
    assert samples.level.dtype == "uint8"
    assert samples.comment.isna().mean() == pytest.approx(0.9, abs=0.02)
    assert set(samples.zip_code) <= {*map(str, codes), "(other)"}


def test_samples_keep_parquets_dates_and_truth_values(cli, quick):
    columns = "i % 3 = 0 AS ok, DATE '2020-01-01' + i::INT AS day, sin(i)::FLOAT AS x"
    times = "TIMESTAMPTZ '2020-01-01 00:00:00+00' + to_seconds(i * i) AS at"
    duckdb.sql(f"SELECT {columns}, {times} FROM range(200) t(i)").write_parquet("rows.parquet")
    quick("rows.parquet").save("m.safetensors")
    assert cli("sample", "m.safetensors", "-o", "new.parquet")[0] == 0
    assert duckdb.read_parquet("new.parquet").types == duckdb.read_parquet("rows.parquet").types


def test_fine_tuning_refuses_rows_that_it_could_never_sample(quick, rng, tmp_path):
    frame = pd.DataFrame({"year": rng.integers(70, 78, 400), "x": rng.normal(size=400)})
    quick(frame).save(path := tmp_path / "m.safetensors")
    once = {"overrides": {"trainer.max_steps": 1}, "progress": False}
    assert (
        flowzoo.fit(frame.assign(x=frame.x + 0.5), path, **once).architecture["name"] == "any-order"
    )
    with pytest.raises(flowzoo.FlowzooError, match=r"never sample.*'year'"):
        flowzoo.fit(frame.assign(year=frame.year + 5), path, **once)


@given(levels=st.integers(3, 6), first=st.integers(-2, 2007), count=st.integers(100, 5000))
def test_a_few_neighbouring_whole_numbers_have_the_step_one(levels, first, count):
    distinct = np.arange(first, first + levels, dtype=float)
    assert find_step(distinct, np.full(levels, count), 12) == (1, 0)
