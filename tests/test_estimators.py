"""The estimators inside scikit-learn's own tools."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from flowzoo.estimators import FlowDensity, FlowImputer, FlowOutlierDetector, FlowRegressor

QUICK = {"overrides": {"trainer.max_steps": 10, "model.width": 8}}


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    a = rng.normal(size=400)
    frame = pd.DataFrame(
        {"a": a, "y": a + rng.normal(0, 0.2, 400), "kind": rng.choice([*"uv"], 400)}
    )
    return frame.set_axis(range(100, 500))


@pytest.mark.parametrize("kind", [FlowDensity, FlowImputer, FlowOutlierDetector, FlowRegressor])
def test_a_clone_has_the_parameters_and_is_not_fitted(kind, rows):
    twin = clone(kind("maf", random_state=3, **QUICK))
    assert twin.get_params().items() >= (QUICK | {"model": "maf", "random_state": 3}).items()
    method = next(name for name in ("predict", "transform", "score") if hasattr(twin, name))
    with pytest.raises(NotFittedError):
        getattr(twin, method)(rows)


def test_the_regressor_is_cross_validated_on_labels_and_on_arrays(rows):
    target = 3 * rows.y
    regressor = FlowRegressor(overrides={"trainer.max_steps": 20})
    assert cross_val_score(regressor, rows[["a", "kind"]], target, cv=2).min() > 0.9
    piped = make_pipeline(StandardScaler(), regressor).fit(rows[["a"]], target.to_numpy())
    low, high = piped.predict(rows[["a"]], quantiles=[0.05, 0.95]).T
    assert target.between(low, high).mean() == pytest.approx(0.9, abs=0.07)


def test_the_imputer_keeps_the_columns(rows):
    holed = rows.mask(np.random.default_rng(1).random(rows.shape) < 0.1)
    imputer = FlowImputer(**QUICK)
    filled = imputer.fit_transform(holed)
    pd.testing.assert_frame_equal(filled.where(holed.notna()), holed)
    assert (filled.isna().sum().sum(), list(imputer.get_feature_names_out())) == (0, list(rows))
    with pytest.raises(ValueError, match="feature names"):
        imputer.transform(holed[["y", "a", "kind"]])
    piped = make_pipeline(clone(imputer), LinearRegression()).fit(
        holed[["a", "y"]].to_numpy(), rows.a
    )
    assert piped.score(holed[["a", "y"]].to_numpy(), rows.a) > 0.95


def test_the_density_scores_and_samples(rows):
    density = FlowDensity(**QUICK).fit(rows)
    assert density.score(rows) == pytest.approx(-1.419 + 0.19 - 0.693, abs=0.25)
    pd.testing.assert_frame_equal(density.sample(5, 1), density.sample(5, 1))
    assert list(density.sample(5)) == list(rows)


def test_the_detector_flags_its_share_and_a_planted_row(rows):
    detector = FlowOutlierDetector(alpha=0.1, **QUICK).fit(rows)
    assert (detector.predict(rows) == -1).mean() == pytest.approx(0.1, abs=0.07)
    assert detector.predict(rows[:1].assign(a=2, y=-2)).tolist() == [-1]


def test_cells_that_training_never_saw_still_get_answers(rows):
    rows = rows.assign(count=np.arange(400) % 7)
    new = rows[:3].assign(kind=["u", "w", "u"], a=[np.nan, 0, 0], count=[1, 2, 2.5])
    regressor = FlowRegressor(**QUICK).fit(rows, rows.y > 0)
    with pytest.warns(UserWarning, match="counts as usual"):
        assert np.isfinite(regressor.predict(new, quantiles=0.5)).all()
    assert np.isfinite(FlowDensity(**QUICK).fit(rows).score_samples(new[:1])).all()
    filled = FlowImputer(**QUICK).fit(rows).transform(new[2:].assign(a=np.nan))
    assert (filled.a.count(), filled["count"].item()) == (1, 2.5)
