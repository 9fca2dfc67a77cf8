"""Writing a table file back with each row's p-value and oddest column."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from flowzoo.config.settings import DataSettings
from flowzoo.data.medium import Job
from flowzoo.errors import FlowzooError
from flowzoo.flow.oddness import Tally
from flowzoo.tables.codecs.table import codec_of
from flowzoo.tables.files import write_table
from flowzoo.tables.outliers.judge import Judge
from flowzoo.tables.remarks import Remarks
from flowzoo.tables.streaming import refuse_taken, stream

JUDGED_AT_ONCE = 8192


def write_outliers(job: Job, data: Path, settings: DataSettings) -> list[str]:
    """Returns how many rows are odd, and the reasons for those that the model cannot score."""
    if job.ending == ".npy":
        raise FlowzooError("A .npy file cannot hold a column's name. Write .csv or .parquet.")
    judge, codec, tally = Judge(job.flow), codec_of(job.flow), Tally()
    remarks = Remarks()

    def frames() -> Iterator[pd.DataFrame]:
        for frame, rows, share, _ in stream(data, codec, settings, job.output, JUDGED_AT_ONCE):
            refuse_taken(["p_value", "oddest_column"], frame, data)
            found = judge(rows.values, rows.context)
            tally.add(p_value := found["p_value"].to_numpy())
            on_device = rows.values.to(job.flow.device)
            given = None if rows.context is None else rows.context.to(job.flow.device)
            remarks.add(codec.faults(on_device, given), rows.number)
            names = found["oddest_column"].astype(str).array
            yield frame.assign(p_value=p_value, oddest_column=names)
            job.progress(share)

    write_table(frames(), job.output)
    return [*remarks.lines(), tally.words("rows")]
