"""Writing a model's samples, scores and fillings to a table file, in chunks."""

import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from flowzoo.config.settings import DataSettings
from flowzoo.data.dataset import Rows
from flowzoo.data.medium import Job
from flowzoo.errors import FlowzooError
from flowzoo.figures import png, write_png
from flowzoo.flow.codec import Fault
from flowzoo.tables.codecs.table import codec_of
from flowzoo.tables.files import write_table
from flowzoo.tables.files.carried import KEPT_BY_SAMPLES, TYPES
from flowzoo.tables.filling import imputer_for
from flowzoo.tables.streaming import chunk_rows, stream, with_filled

USUAL_SAMPLES, MOST_PICTURED = 1000, 1 << 16
FILLED_AT_ONCE, MOST_REMARKS = 4096, 20


@torch.no_grad()
def write_samples(job: Job, n: int | None, given: Any, temperature: float) -> None:
    flow, codec = job.flow, codec_of(job.flow)
    if codec.given and not given:
        example = " ".join(f"--given {shlex.quote(column.name)}=VALUE" for column in codec.given)
        raise FlowzooError(f"This model is conditional. Add {example}.")
    context, count = codec.context_coder.check(given), USUAL_SAMPLES if n is None else n
    if job.output and job.ending == ".png":
        from flowzoo.tables import corner, pictures

        if context is None and len(codec.columns) <= 2:  # their picture shows the density too
            rows = flow.sample(min(max(count, 2), MOST_PICTURED), context, temperature)
            figure = pictures.table_figure(flow, None, Rows(rows))
        else:
            count = corner.USUAL_SAMPLES if n is None else min(max(n, 2), MOST_PICTURED)
            figure = corner.corner_figure(codec.columns, flow.draw(count, context, temperature))
        write_png(png(figure), job.output)
        return

    def frames() -> Iterator[Any]:
        for start in range(0, max(count, 1), size := chunk_rows(codec)):
            rows = flow.draw(min(size, count - start), context, temperature)
            values = None if context is None else context.expand(len(rows), -1)
            frame = codec.sample_frame(rows, values, start, integers=True)
            if job.ending == ".parquet":  # only known names, since they go into a query
                kept = (column for column in codec.table if column.stored in KEPT_BY_SAMPLES)
                frame.attrs[TYPES] = {column.name: column.stored for column in kept}
            yield frame
            job.progress((start + len(rows)) / max(count, 1))

    write_table(frames(), job.output)


@torch.no_grad()
def write_scores(job: Job, data: Path, settings: DataSettings) -> list[str]:
    """Returns, for each reason why rows have no finite score, how many they are."""
    flow, codec = job.flow, codec_of(job.flow)
    counts: Counter[str] = Counter()
    firsts: dict[str, int] = {}

    def frames() -> Iterator[Any]:
        for frame, rows, share in stream(data, codec, settings, job.output):
            if "log_prob" in frame.columns:
                raise FlowzooError(f"{data} already has a column 'log_prob'. Rename it.")
            log_prob = flow.log_prob(rows.values, rows.context).double()
            odd = rows[~log_prob.isfinite()]
            faults = codec.faults(odd.values, odd.context)
            unexplained = torch.ones(len(odd), dtype=torch.bool)
            for fault in faults:
                unexplained &= ~fault.rows
            for fault in [*faults, Fault("the model has no density there", unexplained)]:
                if fault.rows.any() and odd.number is not None:
                    result = "no log_prob" if fault.empty else "log_prob -inf"
                    counts[remark := f"{result}, because {fault.reason}"] += int(fault.rows.sum())
                    firsts.setdefault(remark, int(odd.number[fault.rows][0]))
            yield frame.assign(log_prob=log_prob.numpy())
            job.progress(share)

    write_table(frames(), job.output)
    remarks = []
    for remark, count in counts.most_common(MOST_REMARKS):
        more = f" and {count - 1:,} more" if count > 1 else ""
        remarks.append(f"Row {firsts[remark]:,}{more}: {remark}.")
    return remarks


def write_filled(job: Job, data: Path, settings: DataSettings, draws: int | None) -> list[str]:
    imputer, codec = imputer_for(job.flow), codec_of(job.flow)
    empty: Counter[str] = Counter()

    def frames() -> Iterator[Any]:
        for piece in stream(data, codec, settings, job.output, FILLED_AT_ONCE // (draws or 1)):
            if draws and "draw" in piece.frame.columns:
                raise FlowzooError(f"{data} already has a column 'draw'. Rename it.")
            rows = piece.rows
            filled = imputer(rows.values, rows.context, draws)
            filled = filled if draws else filled[:, None]
            lacking = 0 if rows.context is None else int(rows.context.isnan().sum())
            empty["before"] += int(rows.values.isnan().sum()) + lacking
            empty["after"] += int(filled[:, 0].isnan().sum()) + lacking
            frame = with_filled(piece, codec, filled)
            yield frame.assign(draw=np.arange(len(frame)) % draws + 1) if draws else frame
            job.progress(piece.share)

    write_table(frames(), job.output)
    remarks = [f"Filled {empty['before'] - empty['after']:,} empty cells."]
    if empty["after"]:
        remarks.append(
            f"{empty['after']:,} stay empty: their rows are impossible, or lack a given value or "
            "several parts of a total."
        )
    return remarks
