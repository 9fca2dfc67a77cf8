"""Flows as scikit-learn estimators.

Each takes `model`, `overrides` and `random_state`, which go to `flowzoo.fit`, and keeps the trained
flow in `flow_`. A DataFrame may hold labels, dates and empty cells, and needs no encoding.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import (
    BaseEstimator,
    DensityMixin,
    OneToOneFeatureMixin,
    OutlierMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from flowzoo.api import fit
from flowzoo.errors import FlowzooError
from flowzoo.tables.codecs.table import codec_of
from flowzoo.tables.frames import match, matcher, names_of, places_in
from flowzoo.tables.questions.predictions import checked_quantiles

__all__ = ["FlowDensity", "FlowImputer", "FlowOutlierDetector", "FlowRegressor"]

SEEDS = 2**31


def _unused(name: str, frame: pd.DataFrame) -> str:
    while match(matcher(list(frame.columns)), name) is not None:
        name += "_"
    return name


class _FlowEstimator(BaseEstimator):
    def __init__(
        self,
        model: str | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.model, self.overrides, self.random_state = model, overrides, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _frame(self, X: Any, fitting: bool = False) -> pd.DataFrame:
        """X under the names that the flow has, by place. scikit-learn compares X's own names."""
        if not fitting:
            check_is_fitted(self, "flow_")
        if not isinstance(X, pd.DataFrame):
            X = check_array(X, dtype=None, ensure_all_finite="allow-nan", estimator=self)
        validate_data(self, X, reset=fitting, skip_check_array=True)
        frame = pd.DataFrame(X).infer_objects()
        if fitting:
            self._names = names_of(frame)
        return frame.set_axis(self._names, axis=1)

    def _faulty(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Which cells cannot occur, and which are empty but never were. A target is left out."""
        codec = codec_of(self.flow_)
        given = codec.context_coder.check(None, frame)
        rows = torch.zeros(len(frame), 1) if codec.given else codec.check(frame)
        columns, masks = codec.given or codec.columns, np.zeros((2, *frame.shape), bool)
        places = places_in(frame, [column.name for column in columns])
        for mask, cells in zip(masks, codec.faulty_cells(rows, given), strict=True):
            mask[:, places] = cells[:, -len(columns) :].numpy()
        return masks[0], masks[1]

    def _fit(self, frame: pd.DataFrame, sample_weight: Any, **options: Any) -> Self:
        if sample_weight is not None:
            check_consistent_length(frame, sample_weight)
            options["weight"] = _unused("weight", frame)
            frame = frame.assign(**{options["weight"]: column_or_1d(sample_weight)})
        seed = self.random_state
        seed = int(seed if isinstance(seed, int) else check_random_state(seed).randint(SEEDS))
        self.flow_ = fit(
            frame, self.model, seed=seed, overrides=self.overrides, progress=False, **options
        )
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the joint density of X."""
        return self._fit(self._frame(X, fitting=True), sample_weight)


class FlowDensity(DensityMixin, _FlowEstimator):
    """The joint density of the columns."""

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density of each row; with a gap where training had none, that of its rest."""
        frame = self._frame(X)
        scores = self.flow_.log_prob(frame).double().numpy()
        for place in np.flatnonzero(np.isnan(scores)).tolist():  # a gap where training had none
            row = frame.iloc[[place]]
            columns = codec_of(self.flow_).columns
            known = [c.name for c in columns if c.missing or row[c.name].notna().item()]
            scores[place] = self.flow_.log_prob(row, columns=known).item() if known else 0
        return scores

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """New rows: a DataFrame if the training rows had names, and else an array."""
        check_is_fitted(self, "flow_")
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(
                int(check_random_state(random_state).randint(SEEDS))
            )
            samples = self.flow_.sample_frame(n_samples).reindex(columns=self._names)
        return samples if hasattr(self, "feature_names_in_") else samples.to_numpy()


class FlowImputer(OneToOneFeatureMixin, TransformerMixin, _FlowEstimator):
    """Fills each empty cell as `Flow.fill` does."""

    def transform(self, X: Any) -> Any:
        """X with its gaps filled: a DataFrame for a DataFrame, and else an array."""
        frame = self._frame(X)
        impossible = self._faulty(frame)[0]
        filled = self.flow_.fill(frame.mask(impossible)).mask(impossible, frame)
        return (
            filled.set_axis(X.columns, axis=1) if isinstance(X, pd.DataFrame) else filled.to_numpy()
        )


class FlowOutlierDetector(OutlierMixin, _FlowEstimator):
    """Calls a row an outlier if its p-value is below `alpha`, the share of usual rows to flag."""

    def __init__(
        self,
        model: str | None = None,
        *,
        alpha: float = 0.05,
        overrides: Mapping[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        super().__init__(model, overrides=overrides, random_state=random_state)
        self.alpha = alpha

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if not 0 < self.alpha < 1:
            raise FlowzooError(f"alpha must lie between 0 and 1, not {self.alpha}.")
        return super().fit(X, y, sample_weight)

    @property
    def offset_(self) -> float:
        return self.alpha

    def score_samples(self, X: Any) -> np.ndarray:
        """The p-value of each row. Lower is odder."""
        frame = self._frame(X)
        return self.flow_.outliers(frame, explain=False)["p_value"].to_numpy()

    def decision_function(self, X: Any) -> np.ndarray:
        """Negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """−1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)


class FlowRegressor(RegressorMixin, _FlowEstimator):
    """The distribution of y given X."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the distribution of the one column y."""
        frame = self._frame(X, fitting=True)
        if y is None:
            raise FlowzooError("FlowRegressor requires y to be passed, but the target y is None.")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, input_name="y", estimator=self)
        check_consistent_length(frame, y)
        target, y = _unused("y", frame), y.astype(int) if y.dtype == bool else y
        self._usual = {
            name: cells.median() if cells.dtype.kind == "f" else cells.mode().get(0)
            for name, cells in frame.items()
        }
        return self._fit(frame.assign(**{target: y}), sample_weight, target=target)

    def predictive(self, X: Any) -> Any:
        """The distribution for each row, as `Flow.predictive` gives it.

        A new label, or a gap where training had none, counts as the column's usual value.
        """
        frame = self._frame(X)
        for name, cells in zip(self._names, np.logical_or(*self._faulty(frame)).T, strict=True):
            if cells.any():
                words = f"In {cells.sum():,} rows '{name}' is new, and counts as usual."
                warnings.warn(words, stacklevel=2)
                frame[name] = (
                    frame[name].astype(object).mask(cells, self._usual[name]).infer_objects()
                )
        return self.flow_.predictive(frame)

    def predict(self, X: Any, quantiles: Sequence[float] | None = None) -> np.ndarray:
        """The mean for each row; or its `quantiles`, (rows, quantiles)."""
        law = self.predictive(X)
        return (
            law.mean
            if quantiles is None
            else law.icdf(np.array(checked_quantiles(quantiles))[:, None]).T
        ).numpy()
