"""What the rest of flowzoo asks of tables. See `flowzoo.data.medium.Medium`.

pandas and matplotlib are imported only by what needs them, so that loading a model is quick.
"""

from pathlib import Path
from typing import Any

from flowzoo.config.settings import DataSettings
from flowzoo.data.dataset import Rows
from flowzoo.data.medium import Fill, Job, Loaded, source_name
from flowzoo.errors import FlowzooError
from flowzoo.flow.flow import Flow
from flowzoo.tables.codecs.table import TableCodec
from flowzoo.tables.columns import Column, plain_columns
from flowzoo.tables.rows import get_frame, labelled_names, to_rows

WORDS, SAMPLE_ENDING, REPORT_ROWS = "a table", "csv", 5000
MOST_SHOWN_COLUMNS = 60


def restore(description: dict[str, Any]) -> TableCodec:
    columns = [Column(**column) for column in description["columns"]]
    return TableCodec(columns, description["context"], description["weight"], description["width"])


def plain_codec(shape: tuple[int, ...], context: int) -> TableCodec:
    return TableCodec(plain_columns(shape[0]), context)


def codec_of(data: Any) -> TableCodec:
    return TableCodec(plain_columns(list(get_frame(data, DataSettings()).columns)))


def read(data: Any, codec: TableCodec, settings: DataSettings) -> Rows:
    return to_rows(get_frame(data, settings, labelled_names(codec)), codec, source_name(data))


def load(train: Any, val: Any, codec: Any, settings: DataSettings, seed: int) -> Loaded:
    from flowzoo.tables.loading import load_table

    return load_table(train, val, codec, settings, seed)


def write_samples(job: Job, n: int | None, given: Any, temperature: float) -> None:
    from flowzoo.tables import writing

    writing.write_samples(job, n, given, temperature)


def write_scores(job: Job, data: Path, settings: DataSettings) -> list[str]:
    from flowzoo.tables import writing

    return writing.write_scores(job, data, settings)


def write_filled(job: Job, data: Any, settings: DataSettings, wishes: Fill) -> list[str]:
    from flowzoo.tables import writing

    if wishes.mask is not None or wishes.n is not None:
        raise FlowzooError("--mask and -n are for images. For a table's draws, use --draws.")
    return writing.write_filled(job, Path(data), settings, wishes.draws)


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
