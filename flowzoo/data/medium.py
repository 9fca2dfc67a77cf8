"""The contract of a medium: all that differs between tables and images outside their codecs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from flowzoo.config.settings import DataSettings, RunConfig
from flowzoo.data.dataset import Rows
from flowzoo.data.features import Features
from flowzoo.flow.codec import Codec
from flowzoo.flow.flow import Flow
from flowzoo.flow.oddness import Calibration

Progress = Callable[[float], None]
"""Takes the share of the work that is done."""


def source_name(data: Any) -> str:
    return str(data) if isinstance(data, str | Path) else "The data"


@dataclass
class Job:
    """A command's work on a model. Without `output`, a table goes to standard output."""

    flow: Flow
    output: Path | None
    progress: Progress = lambda share: None

    @property
    def ending(self) -> str:
        return ".csv" if self.output is None else self.output.suffix.lower()


class Fill(NamedTuple):
    """The options of `flowzoo fill`: `draws` for a table, and `mask` and `n` for images."""

    draws: int | None = None
    mask: str | None = None
    n: int | None = None


class Loaded(NamedTuple):
    """Training rows in the order of `split.shuffled`, and why some columns are not modelled."""

    codec: Codec
    rows: Rows
    left_out: dict[str, str]


class Medium(Protocol):
    """`flowzoo.tables.medium` and `flowzoo.images.medium` are the two modules that meet this."""

    WORDS: str
    SAMPLE_ENDING: str
    REPORT_ROWS: int

    def restore(self, description: dict[str, Any]) -> Codec:
        """The unfitted codec that gave this `describe()`."""

    def plain_codec(self, shape: tuple[int, ...], context: int) -> Codec:
        """A codec that knows nothing of the data but their shape."""

    def codec_of(self, data: Any) -> Codec:
        """The plain codec of a file or an object in memory."""

    def codec_for(self, codec: Any, config: RunConfig) -> Codec:
        """The unfitted codec, for the same data, that the config's model takes."""

    def read(self, data: Any, codec: Any, settings: DataSettings) -> Rows:
        """A file or an object in memory, as the codec takes it."""

    def load(
        self, train: Any, val: Any, codec: Any, settings: DataSettings, seed: int, version: int
    ) -> Loaded:
        """Training data, for a trained model's codec or, without one, an inferred one.

        `version` is the format of the run folder, whose split and columns must come out again.
        """

    def write_samples(self, job: Job, n: int | None, given: Any, temperature: float) -> list[str]:
        """`given` maps columns to values, or is a file of them. Returns remarks for the user."""

    def write_scores(
        self, job: Job, data: Path, settings: DataSettings, columns: list[str]
    ) -> list[str]:
        """Of these columns, or else of whole rows. Returns remarks for the user."""

    def write_predictions(
        self, job: Job, data: Path, settings: DataSettings, target: str | None, quantiles: Any
    ) -> list[str]:
        """Returns remarks for the user."""

    def write_filled(self, job: Job, data: Any, settings: DataSettings, wishes: Fill) -> list[str]:
        """Returns remarks for the user."""

    def write_outliers(self, job: Job, data: Any, settings: DataSettings) -> list[str]:
        """Returns remarks for the user."""

    def calibrate(self, flow: Flow, held: Rows, train: Rows | None, seen: int) -> Calibration:
        """What p-values need, from rows in random order, of which there were `seen` in all."""

    def pictures(self, flow: Flow, data: Rows | None, samples: Rows) -> list[bytes]:
        """PNGs of samples, beside the data if there are any. The first is the main one."""

    def shown(self, flow: Flow, rows: Rows) -> Any:
        """A few rows for the report: a DataFrame of text, or a PNG."""

    def features(self, flow: Flow, rows: Rows) -> Features:
        """Rows as the named numbers by which the report compares samples with data."""
