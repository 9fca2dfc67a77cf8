"""Writing a model's samples, scores, predictions and fillings to a table file, in chunks."""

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
from flowzoo.tables.questions import naming
from flowzoo.tables.questions.asking import Asking, Reply
from flowzoo.tables.questions.conditions import conditions_of, sample_given
from flowzoo.tables.questions.predictions import checked_quantiles, predictions
from flowzoo.tables.remarks import Remarks, no_score
from flowzoo.tables.rows import for_codec, get_frame, labelled_names
from flowzoo.tables.streaming import CHUNK_ROWS, chunk_rows, refuse_taken, stream, with_filled

USUAL_SAMPLES, MOST_PICTURED = 1000, 1 << 16
MOST_CONDITIONED = 1 << 13  # samples at once, since each takes longer than a free one


@torch.no_grad()
def write_samples(job: Job, n: int | None, given: Any, temperature: float) -> list[str]:
    """`given` maps columns to values, or is a file of which each row gets `n` samples."""
    asking, codec, remarks = Asking(job.flow), codec_of(job.flow), Remarks()
    if isinstance(given, Path):
        given = get_frame(given, for_codec(DataSettings(), codec), labelled_names(codec))
        if not len(given):
            raise FlowzooError("The file of given values has no rows.")
    conditions, count = conditions_of(given, codec), USUAL_SAMPLES if n is None else n
    total = count * len(conditions.rows)
    size = min(chunk_rows(codec), CHUNK_ROWS if conditions.hidden.all() else MOST_CONDITIONED)

    def drawn(places: torch.Tensor, count: int) -> Rows:
        some = conditions.of(places)
        rows, faults = sample_given(asking, some, count, temperature)
        remarks.add(faults, places + 1)
        context = None if some.context is None else some.context.repeat_interleave(count, 0)
        return Rows(rows.flatten(0, 1), context)

    if job.output and job.ending == ".png":
        from flowzoo.tables import corner, pictures

        if len(conditions.rows) > 1:
            raise FlowzooError(f"A picture is for one given row, not {len(conditions.rows):,}.")
        with_density = given is None and len(codec.columns) <= 2
        count = corner.USUAL_SAMPLES if n is None and not with_density else count
        rows = drawn(torch.arange(1), min(max(count, 2), MOST_PICTURED)).values
        if with_density:
            figure = pictures.table_figure(job.flow, None, Rows(rows))
        else:
            (free,) = conditions.hidden[0].nonzero(as_tuple=True)
            if not len(free):
                raise FlowzooError("Every column is given, so there is nothing to draw.")
            figure = corner.corner_figure([codec.columns[i] for i in free], rows[:, free])
        write_png(png(figure), job.output)
        return remarks.lines()

    def frames() -> Iterator[Any]:
        done = 0
        for places in torch.arange(len(conditions.rows)).split(max(1, size // max(count, 1))):
            for start in range(0, max(count, 1), size):
                rows = drawn(places, min(size, count - start))
                frame = codec.sample_frame(rows.values, rows.context, done, integers=True)
                if job.ending == ".parquet":  # only known names, since they go into a query
                    kept = (column for column in codec.table if column.stored in KEPT_BY_SAMPLES)
                    frame.attrs[TYPES] = {column.name: column.stored for column in kept}
                yield frame
                job.progress((done := done + len(rows)) / max(total, 1))

    write_table(frames(), job.output)
    return remarks.lines()


def _scores(job: Job, rows: Rows) -> Reply[torch.Tensor]:
    log_prob = job.flow.log_prob(rows.values, rows.context).double().cpu()
    odd = ~log_prob.isfinite()
    faults, unexplained = [], odd.clone()
    for fault in job.flow.codec.faults(rows[odd].values, rows[odd].context):
        faults.append(fault._replace(rows=odd.masked_scatter(odd, fault.rows)))
        unexplained &= ~faults[-1].rows
    faults.append(Fault("the model has no density there", unexplained))
    return Reply(log_prob, [*map(no_score, faults)])


@torch.no_grad()
def write_scores(job: Job, data: Path, settings: DataSettings, columns: list[str]) -> list[str]:
    """Of these columns, or else of whole rows. Returns why some rows have no finite score."""
    asking, codec, remarks = Asking(job.flow), codec_of(job.flow), Remarks()
    places, unnamed, others = naming.Chosen.of(columns, codec) if columns else ([], None, [])
    size = asking.engine.rows_at_once if others else CHUNK_ROWS

    def frames() -> Iterator[Any]:
        for frame, rows, share, _ in stream(
            data, codec, settings, job.output, size, unnamed, others
        ):
            refuse_taken(["log_prob"], frame, data)
            log_prob, faults = (
                asking.log_prob(rows.values, rows.context, places) if others else _scores(job, rows)
            )
            remarks.add(faults, rows.number)
            yield frame.assign(log_prob=log_prob.cpu().numpy())
            job.progress(share)

    write_table(frames(), job.output)
    return remarks.lines()


def write_predictions(
    job: Job, data: Path, settings: DataSettings, target: str | None, quantiles: Any
) -> list[str]:
    asking, codec, remarks = Asking(job.flow), codec_of(job.flow), Remarks()
    asked, shares = naming.Target.of(target, codec), checked_quantiles(quantiles)
    names, size = [column.name for column in codec.columns], asking.engine.rows_at_once
    notes: list[str] = []

    def frames() -> Iterator[Any]:
        for piece in stream(data, codec, settings, job.output, size, asked.unnamed, names):
            frame, rows, share, absent = piece
            added, faults = predictions(asking, rows, asked.place, absent, shares, integers=True)
            refuse_taken(added.columns, frame, data)
            remarks.add(faults, rows.number)
            notes[:] = asked.on_absent(absent, frame, codec)
            yield frame.assign(**{str(name): cells.array for name, cells in added.items()})
            job.progress(share)

    write_table(frames(), job.output)
    return notes + remarks.lines()


def write_filled(job: Job, data: Path, settings: DataSettings, draws: int | None) -> list[str]:
    asking, codec, remarks = Asking(job.flow), codec_of(job.flow), Remarks()
    size, count = max(1, min(asking.engine.rows_at_once, MOST_CONDITIONED // (draws or 1))), 0

    def frames() -> Iterator[Any]:
        nonlocal count
        for piece in stream(data, codec, settings, job.output, size):
            refuse_taken(["draw"] if draws else [], piece.frame, data)
            rows = piece.rows
            filled, faults = asking.fill(rows.values, rows.context, draws)
            remarks.add(faults, rows.number)
            count += int(rows.values.isnan().sum()) - int(filled[:, 0].isnan().sum())
            frame = with_filled(piece, codec, filled.cpu())
            yield frame.assign(draw=np.arange(len(frame)) % draws + 1) if draws else frame
            job.progress(piece.share)

    write_table(frames(), job.output)
    return [f"Filled {count:,} empty cells.", *remarks.lines()]
