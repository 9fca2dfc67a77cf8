"""What the rest of flowzoo asks of tables. See `flowzoo.data.medium.Medium`.

pandas and matplotlib are imported only by what needs them, so that loading a model is quick.
"""

from pathlib import Path
from typing import Any

from flowzoo.config.settings import DataSettings, RunConfig
from flowzoo.data.dataset import Rows
from flowzoo.data.features import Features
from flowzoo.data.medium import Fill, Job, Loaded, source_name
from flowzoo.errors import FlowzooError
from flowzoo.flow.flow import Flow
from flowzoo.flow.oddness import Calibration
from flowzoo.registry import find
from flowzoo.tables.codecs.exact import ColumnLayer, ExactCodec
from flowzoo.tables.codecs.spread import SpreadCodec
from flowzoo.tables.codecs.table import Layout, TableCodec
from flowzoo.tables.columns import plain_columns
from flowzoo.tables.rows import for_codec, get_frame, labelled_names, to_rows

WORDS, SAMPLE_ENDING, REPORT_ROWS = "a table", "csv", 5000
MOST_SHOWN_COLUMNS = 60


def restore(description: dict[str, Any]) -> TableCodec:
    layout = Layout.restore(description)
    return (
        ExactCodec(layout, **description["exact"])
        if "exact" in description
        else SpreadCodec(layout)
    )


def plain_codec(shape: tuple[int, ...], context: int) -> TableCodec:
    return SpreadCodec(Layout(plain_columns(shape[0]), context))


def codec_of(data: Any) -> TableCodec:
    return SpreadCodec(Layout(plain_columns(list(get_frame(data, DataSettings()).columns))))


def codec_for(codec: TableCodec, config: RunConfig) -> TableCodec:
    layers, prior = config.architecture["layers"], config.architecture["prior"]
    first = find("layer", layers[0]["name"]).value if layers else None
    if codec.fenced and isinstance(first, type) and issubclass(first, ColumnLayer):
        return ExactCodec(codec.layout, alone=len(layers) == 1 and prior["name"] == "normal")
    return SpreadCodec(codec.layout, config.model["scaling"])


def read(data: Any, codec: TableCodec, settings: DataSettings) -> Rows:
    return to_rows(
        get_frame(data, for_codec(settings, codec), labelled_names(codec)), codec, source_name(data)
    )


def load(
    train: Any, val: Any, codec: Any, settings: DataSettings, seed: int, version: int
) -> Loaded:
    from flowzoo.tables.loading import load_table

    return load_table(train, val, codec, settings, seed, version)


def write_samples(job: Job, n: int | None, given: Any, temperature: float) -> list[str]:
    from flowzoo.tables import writing

    return writing.write_samples(job, n, given, temperature)


def write_scores(job: Job, data: Path, settings: DataSettings, columns: list[str]) -> list[str]:
    from flowzoo.tables import writing

    return writing.write_scores(job, data, settings, columns)


def write_predictions(
    job: Job, data: Path, settings: DataSettings, target: str | None, quantiles: Any
) -> list[str]:
    from flowzoo.tables import writing

    return writing.write_predictions(job, data, settings, target, quantiles)


def write_filled(job: Job, data: Any, settings: DataSettings, wishes: Fill) -> list[str]:
    from flowzoo.tables import writing

    if wishes.mask is not None or wishes.n is not None:
        raise FlowzooError("--mask and -n are for images. For a table's draws, use --draws.")
    return writing.write_filled(job, Path(data), settings, wishes.draws)


def write_outliers(job: Job, data: Any, settings: DataSettings) -> list[str]:
    from flowzoo.tables import outlier_file

    if isinstance(data, Rows):
        raise FlowzooError("A table's outliers need a file, not a data set's name.")
    return outlier_file.write_outliers(job, data, settings)


def calibrate(flow: Flow, held: Rows, train: Rows | None, seen: int) -> Calibration:
    from flowzoo.tables.outliers import oddness

    return oddness.calibrate(flow, held, seen)


def pictures(flow: Flow, data: Rows | None, samples: Rows) -> list[bytes]:
    from flowzoo.figures import png
    from flowzoo.tables.pictures import marginals_figure, table_figure

    figures = [table_figure(flow, data, samples)]
    if data is not None and flow.features > 1:
        figures.append(marginals_figure(flow, data, samples))
    return [png(figure) for figure in figures]


def shown(flow: Flow, rows: Rows) -> Any:
    frame = flow.codec.frame(rows.values, rows.context).iloc[:, :MOST_SHOWN_COLUMNS]
    text = frame.astype(object).map(lambda v: f"{v:.8g}" if isinstance(v, float) else str(v))
    return text.mask(frame.isna(), "")


def features(flow: Flow, rows: Rows) -> Features:
    from flowzoo.tables.features import table_features

    return table_features(flow, rows)
