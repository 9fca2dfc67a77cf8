"""What is inferred of a column, and the codec that follows from it."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flowzoo import FlowzooError
from flowzoo.config.settings import DataSettings
from flowzoo.flow.assembly import assemble, check_architecture
from flowzoo.media import check_trainable, load_data
from flowzoo.testing import check_density, check_reload

N = 2000


def makers(rng):
    normal = rng.normal(size=N)
    return {
        "normal": normal,
        "near_zero": 3.2 + rng.normal(size=N).clip(-3),
        "skewed": rng.lognormal(size=N),
        "share": rng.beta(2, 5, N),
        "angle": rng.uniform(0, 360, N),
        "count": rng.poisson(2, N),
        "price": 100 * rng.lognormal(6, 0.5, N).round(),
        "stars": rng.integers(1, 6, N),
        "flag": rng.integers(0, 2, N),
        "dose": rng.choice([0.1, 0.5, 2.5], N),
        "colour": rng.choice(["red", "green", "=1+1"], N),
        "truth": rng.random(N) < 0.3,
        "rain": rng.exponential(size=N) * (rng.random(N) < 0.6),
        "capped": rng.normal(size=N).clip(max=1.0),
        "coarse": (rng.normal(size=N) * 2).round() / 2,
        "gaps": np.where(rng.random(N) < 0.2, np.nan, rng.normal(size=N)),
        "same": np.full(N, 0.1),
        "kelvin": 1.8 * normal + 32,
    }


def loaded(frame, **settings):
    data = load_data(DataSettings(**settings), 0, frame)
    for rows in (data.train, data.val):
        check_trainable(data.codec, rows, "test")
    return data


def linear_flow(frame, **settings):
    data = loaded(frame, **settings)
    architecture = check_architecture({"name": "", "layers": ["cholesky"], "prior": "normal"})
    flow = assemble(architecture, data.codec).double()
    flow.initialize(data.train.values, data.train.context)
    return flow


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(makers(np.random.default_rng(0)))


@pytest.fixture(scope="module")
def flow(frame):
    return linear_flow(frame)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("normal", {"kind": "continuous", "step": 0, "atoms": []}),
        ("near_zero", {"kind": "continuous"}),
        ("skewed", {"kind": "positive"}),
        ("share", {"kind": "bounded", "low": 0, "high": 1}),
        ("angle", {"period": [0, 360]}),
        ("count", {"kind": "integer", "low": 0, "high": None}),
        ("price", {"kind": "integer", "step": 100}),
        ("stars", {"kind": "integer", "low": 1, "high": 5}),
        ("flag", {"kind": "category", "levels": [0, 1]}),
        ("dose", {"kind": "category", "levels": [0.1, 0.5, 2.5]}),
        ("truth", {"kind": "category", "levels": [False, True]}),
        ("rain", {"kind": "positive", "atoms": [0]}),
        ("capped", {"kind": "bounded", "atoms": [1], "high": 1}),
        ("coarse", {"kind": "continuous", "step": 0.5}),
        ("gaps", {"kind": "continuous", "missing": True}),
        ("same", {"kind": "constant"}),
        ("kelvin", {"kind": "copy", "terms": {"normal": 1.8}, "offset": 32}),
    ],
)
def test_kind(flow, name, expected):
    column = next(column for column in flow.codec.columns if column.name == name)
    assert {key: getattr(column, key) for key in expected} == expected


def test_what_is_left_out():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=10).repeat(20)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=200),
            "row": np.arange(200),
            "PatientID": rng.integers(1e6, size=200),
            "note": [f"note {i}" for i in range(200)],
            "when": days,
            "spelt": days.strftime("%d %b %Y"),
            "slashed": days.strftime("%d/%m/%Y"),
            "nothing": np.nan,
        }
    )
    data = loaded(frame)
    kinds = [kind for _, kind, _ in data.codec.summary()]
    assert kinds == ["continuous", *["identifier"] * 3, "date", "category", "category"]
    assert data.left_out == {"nothing": "empty"}
    assert len(list(frame)) == 8, "the user's frame must stay whole"


def test_the_user_has_the_last_word(frame):
    kinds = {"Count": "continuous", "normal": [-9, 9], "stars": "category", "rain": "ignore"}
    columns = {column.name: column for column in loaded(frame, kinds=kinds).codec.columns}
    assert (columns["count"].kind, columns["normal"].high, "rain" in columns) == (
        "continuous",
        9,
        False,
    )
    assert columns["stars"].levels == [1, 2, 3, 4, 5]
    assert loaded(frame[["count", "share", "rain"]], infer=False).codec.plain


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kinds": {"normal": "positive"}}, "'normal' is outside its kind"),
        ({"kinds": {"share": "integer"}}, "'share' is outside its kind"),
        ({"kinds": {"normal": "categroy"}}, "Did you mean 'category'"),
        ({"kinds": {"normal": "category"}}, "shared by 5 rows"),
        ({"kinds": {"normal": [3, 1]}}, "low, high"),
        ({"kinds": {"colour": "continuous"}}, "holds text"),
        ({"given": ["colur"]}, "Did you mean 'colour'"),
        ({"given": ["rain"], "drop": ["rain"]}, "only one of"),
        ({"weight": "normal"}, "negative or empty"),
    ],
)
def test_impossible_settings(frame, settings, message):
    with pytest.raises(FlowzooError, match=message):
        loaded(frame, **settings)


def test_a_stray_word_is_an_error_and_not_a_category(frame):
    spoilt = frame[["normal", "count"]].astype(object)
    spoilt.loc[41, "count"] = "three"
    with pytest.raises(FlowzooError, match="row 42 has 'three'"):
        loaded(spoilt)


def test_rows_come_back_exactly(flow, frame):
    rows = flow.codec.check(frame)
    back = flow.decode(flow.encode(rows))
    torch.testing.assert_close(back, rows, equal_nan=True, rtol=1e-9, atol=1e-9)
    discrete = [i for i, column in enumerate(flow.codec.columns) if column.whole or column.levels]
    assert torch.equal(back[:, discrete], rows[:, discrete])


def test_samples_are_valid_rows_with_the_right_shares(flow, frame):
    samples = flow.sample_frame(20_000)
    assert list(samples) == list(frame)
    assert flow.log_prob(samples).isfinite().all()
    assert set(samples.colour) == set(frame.colour)
    for share in (
        lambda t: t.rain == 0,
        lambda t: t.capped == 1,
        lambda t: t.gaps.isna(),
        lambda t: t.truth,
    ):
        assert share(samples).mean() == pytest.approx(share(frame).mean(), abs=0.02)


@pytest.mark.parametrize(
    ("name", "value", "score"),
    [
        ("skewed", -0.1, "unlikely"),
        ("share", 1.1, "unlikely"),
        ("count", 1.5, -math.inf),
        ("stars", 6, "unlikely"),
        ("dose", 0.2, "unlikely"),
        ("colour", "blue", "unlikely"),
        ("same", 0.2, "unlikely"),
        ("kelvin", 0.0, -math.inf),
        ("share", math.nan, math.nan),
        ("colour", None, math.nan),
        ("count", 40, "finite"),
        ("price", 12345, "finite"),
        ("skewed", 0.0, "finite"),
        ("colour", " RED", "finite"),
        ("gaps", math.nan, "finite"),
    ],
)
def test_a_later_row(flow, frame, name, value, score):
    found = flow.log_prob(frame[:1].assign(**{name: value})).item()
    if score == "unlikely":
        assert 12 < flow.log_prob(frame[:1]).item() - found < 50
    else:
        assert (
            math.isfinite(found)
            if score == "finite"
            else found == pytest.approx(score, nan_ok=True)
        )


def test_a_score_depends_on_the_row_alone_and_survives_saving(flow, frame):
    scores = flow.log_prob(frame)
    torch.testing.assert_close(flow.log_prob(frame[::-1].iloc[:7, ::-1]), scores.flip(0)[:7])
    check_reload(flow)


@pytest.mark.parametrize("names", [["skewed"], ["share"], ["angle", "skewed"]])
def test_bounded_columns_have_mass_one(frame, names):
    check_density(linear_flow(frame[names]))


@pytest.mark.parametrize(
    "names", [["count"], ["stars", "dose"], ["price"], ["rain"], ["gaps", "flag"]]
)
def test_the_probabilities_of_all_rows_sum_to_one(frame, names):
    """With p(x) · slope averaged over the noise, each row's bound becomes its probability."""
    flow = linear_flow(frame[names])
    flow.codec.step.copy_(flow.codec.unit)  # scoring's noise, though it is drawn afresh here
    fine = torch.arange(-8, 30, 0.01).double() + 0.005
    grids = {
        "count": (torch.arange(60.0), torch.ones(60)),
        "stars": (torch.arange(1.0, 6), torch.ones(5)),
        "dose": (torch.tensor([0.1, 0.5, 2.5], dtype=torch.float64), torch.ones(3)),
        "flag": (torch.arange(2.0), torch.ones(2)),
        "price": (torch.arange(0, 5e5, 200.0), torch.full((2500,), 200.0)),
    }
    for name, special in {"rain": 0.0, "gaps": math.nan}.items():
        values = fine[fine > 0] if name == "rain" else fine[fine < 8]
        grids[name] = (
            torch.cat([values, values.new_full((200,), special)]),
            torch.cat([0 * values + 0.01, torch.full((200,), 1 / 200)]),
        )
    rows, sizes = (
        torch.cartesian_prod(*(grids[n][k].double() for n in names)).reshape(-1, len(names))
        for k in (0, 1)
    )
    repeats = 200_000 // len(rows)
    rows = rows.repeat(repeats, 1)
    noise = torch.rand(len(rows), flow.features)
    mass = flow.score(rows, None, noise).exp() @ sizes.prod(1).repeat(repeats) / repeats
    assert mass.item() == pytest.approx(1, abs=0.01)


def test_a_sum_is_derived_from_its_parts_and_a_partial_copy_is_blurred():
    a, b = np.random.default_rng(0).lognormal(size=(2, 500))
    frame = pd.DataFrame({"total": a + b, "a": a, "b": b, "some": np.where(b > 2, np.nan, a)})
    total, _, _, some = loaded(frame).codec.columns
    assert total.terms == pytest.approx({"a": 1, "b": 1})
    assert (some.kind, some.blur > 0) == ("positive", True)


def test_columns_that_only_look_special():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "height": rng.normal(165, 4.5, 400).clip(max=179),
            "sparse": np.where(np.arange(400) < 10, rng.lognormal(size=400), 0),
            "ratio": rng.choice(["50:50", "70:30"], 400),
            "feed": rng.choice(["10-10-10", "20-5-10"], 400),
            "site": rng.choice([f"Marsh {i:02}" for i in range(20)], 400),
            "wavelength": 400 + 2 * np.arange(400),
            "dose": rng.choice([0.1, 0.2, 0.7], 400).astype("float32"),
        }
    )
    flow = linear_flow(frame)
    kinds = ["positive", "positive", "category", "category", "category", "integer", "category"]
    assert [column.kind for column in flow.codec.columns] == kinds
    assert flow.log_prob(frame.assign(height=181.0, sparse=0.123)).isfinite().all()


def test_letter_case_makes_no_new_category_unless_it_may_mean_something():
    frame = pd.DataFrame(
        {
            "sex": ["male", "female", "male", "female", "MALE"] * 8,
            "gene": ["AA", "Aa", "aa", "Aa"] * 10,
        }
    )
    sex, gene = loaded(frame).codec.columns
    assert (sorted(sex.levels), sorted(gene.levels)) == (["female", "male"], ["AA", "Aa", "aa"])


def test_a_column_that_is_mostly_a_word_for_no_value_is_an_error():
    cells = ["ND" if i % 7 else f"{i}.5" for i in range(200)]
    with pytest.raises(FlowzooError, match="row 2 has 'ND'"):
        loaded(pd.DataFrame({"lead": cells}))


def test_shares_of_a_whole_stay_positive_and_a_large_offset_hides_no_break():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(100 * rng.dirichlet([3, 2, 0.7], 500), columns=["sand", "silt", "clay"])
    frame = frame.assign(start=1.7e9 + 1e4 * rng.normal(size=500), end=lambda t: t.start + 60)
    flow = linear_flow(frame)
    assert (flow.sample_frame(5000).clay > 0).all()
    assert flow.log_prob(frame).isfinite().all()
    assert flow.log_prob(frame.assign(end=frame.end + 30)).isinf().all()


@pytest.mark.parametrize("width", [20, 70])
def test_a_row_with_many_gaps_scores_the_same_in_any_batch(width):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, width)) + rng.normal(size=(600, 1))
    rows[rng.random(rows.shape) < rng.random((600, 1))] = np.nan
    flow = linear_flow(rows)
    alone = torch.stack([flow.log_prob(row) for row in rows[:40]])
    torch.testing.assert_close(flow.log_prob(rows)[:40], alone)


def test_a_trained_model_finds_its_own_validation_rows_again(frame):
    twice = frame[["normal", "skewed"]].iloc[[0, *range(300)]].assign(id=range(301), W=1.0)
    settings = DataSettings(weight="w")
    first = load_data(settings, 0, twice)
    assert torch.equal(
        load_data(settings, 0, twice, codec=first.codec).val.number, first.val.number
    )


def test_repeated_rows_stay_on_one_side_of_the_split():
    rows = np.random.default_rng(0).normal(size=(500, 2)).repeat(2, 0)
    data = loaded(rows)
    assert not set(data.val.values[:, 0].tolist()) & set(data.train.values[:, 0].tolist())


@given(
    seed=st.integers(0, 10_000), count=st.integers(10, 300), gaps=st.sampled_from([0, 0.05, 0.6])
)
def test_any_table_scores_its_own_rows_and_its_samples(seed, count, gaps):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(makers(rng))[:count]
    frame = frame[["normal", *rng.choice(frame.columns[1:], 4, replace=False)]]
    frame = frame.mask((rng.random(frame.shape) < gaps) & (np.arange(5) > 0))
    flow = linear_flow(frame)
    assert flow.log_prob(frame).isfinite().all()
    assert flow.log_prob(flow.sample_frame(200)).isfinite().all()


@pytest.mark.parametrize("form", ["({})", "{}-"])
def test_an_accountants_negative_numbers_are_numbers(form):
    values = np.random.default_rng(0).normal(size=100).round(2)
    cells = [form.format(-value) if value < 0 else str(value) for value in values]
    labels = [form.format(k % 3) for k in range(100)]
    data = loaded(pd.DataFrame({"x": cells, "note": labels, "mass": [f"{v} kg" for v in values]}))
    found = torch.cat([data.train.values, data.val.values])[:, 0]
    assert sorted(found.tolist()) == sorted(values)
    assert (len(data.codec.columns[1].levels), "unit" in data.left_out["mass"]) == (3, True)
