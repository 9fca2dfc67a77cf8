"""The pictures of a run, and report.html: one self-contained page that says how good it is."""

import base64
import math
from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import torch
from torch import Tensor

from flowzoo import runfolder
from flowzoo.data.dataset import Rows, RunData
from flowzoo.figures import png, write_png
from flowzoo.flow.flow import Flow
from flowzoo.media import medium
from flowzoo.registry import entries
from flowzoo.report import checks, pictures, verdicts
from flowzoo.report.evaluation import describe

LEAST_LIKELY = 10
FAST_CHUNK, SLOW_MODELS_ROWS = 1000, 2000


def _some(rows: Rows, count: int) -> Rows:
    """Rows at random; by their weights, if they have any."""
    chosen = rows[torch.randperm(len(rows))[: count if rows.weight is None else 1 << 20]]
    if chosen.weight is None:
        return chosen
    weight = chosen.weight / chosen.weight.max()
    return chosen[torch.rand(len(chosen)) < weight][:count]  # no row twice, which a test would see


def _samples(flow: Flow, rows: Rows, count: int) -> Rows:
    """New rows, for the same given values as `rows`."""
    if rows.context is None:
        return Rows(flow.draw(count, None))
    context = rows.context[torch.arange(count) % len(rows)]
    return Rows(flow.draw((), context), context)


@torch.no_grad()
def write_report(
    flow: Flow,
    data: RunData,
    history: list[dict[str, Any]],
    metrics: dict[str, Any],
    folder: Path,
    share_samples: Callable[[Callable[[], bytes]], None],
) -> None:
    """`share_samples` gets a way to draw a picture that shows none of the user's rows."""
    flow, count = flow.cpu(), medium(flow.codec.medium).REPORT_ROWS
    count = count if flow.chunk_rows > FAST_CHUNK else min(count, SLOW_MODELS_ROWS)
    drawn = _draw(flow, _some(data.train, count), count, folder, share_samples)
    held = data.held_out[:50_000]
    scores = flow.log_prob(held.values, held.context)
    usable = held[scores.isfinite()] if scores.isfinite().sum() >= 2 else data.val
    fitted = data.train[torch.randperm(len(data.train))[: min(50_000, 2**25 // flow.features)]]
    baseline = checks.against_gaussian(flow, fitted, usable[: min(10_000, 2**24 // flow.features)])
    found = [verdicts.likelihood(baseline), verdicts.training(metrics)]
    sections = {
        "Held-out log-likelihood": _likelihoods(metrics, baseline),
        "Learning curve": _picture(pictures.curve_figure(history, metrics["best_step"])),
        "Data and samples": drawn,
    }
    if len(typical := _some(usable, min(count, 2000))) >= 4:
        calibration = checks.calibration(flow, typical)
        found.append(verdicts.calibration(calibration))
        shares = [(f"{p:.0%}", f"{q:.1%}") for p, q in calibration["coverage"].items()]
        sections["Latent calibration"] = (
            _text(found[-1].text)
            + _picture(pictures.calibration_figure(calibration))
            + _table(shares, ("The prior's likeliest", "Held-out rows in it"))
        )
        samples = _samples(flow, typical, len(typical))
        found.append(verdicts.two_sample(checks.two_sample_test(flow, typical, samples)))
        sections["Classifier two-sample test"] = _text(found[-1].text)
    found.append(verdicts.round_trip(checks.round_trip_error(flow, usable[:64])))
    sections["Round trip"] = _text(found[-1].text)
    sections["The least likely held-out rows"] = _least_likely(flow, held, scores)
    if columns := flow.codec.summary() + data.unmodelled():
        sections["Columns"] = _table(columns, ("Column", "Kind", ""))
    about = (
        f"{(flow.architecture or {}).get('name')}, {metrics['parameters']:,} parameters, "
        f"trained on {len(data.train):,} rows in {metrics['fit_seconds']:.1f} s"
    )
    items = (
        f'<li class="{v.mark}"><b>{v.mark}</b><span>{escape(v.text)}</span></li>' for v in found
    )
    page = Template(Path(__file__).with_name("page.html").read_text("utf-8")).substitute(
        title=escape(folder.absolute().name),
        about=escape(about),
        summary="".join(items),
        sections="\n".join(f"<h2>{title}</h2>\n{body}" for title, body in sections.items()),
    )
    runfolder.write_text(folder / runfolder.REPORT, page)


def _draw(
    flow: Flow, shown: Rows, count: int, folder: Path, share: Callable[[Callable[[], bytes]], None]
) -> str:
    """Write the run's picture files, and return the report's pictures of data and samples."""
    samples, draw = _samples(flow, shown, count), medium(flow.codec.medium).pictures
    drawn = draw(flow, shown, samples)
    share(lambda: draw(flow, None, Rows(samples.values))[0])
    write_png(drawn[0], folder / runfolder.SAMPLES)
    for entry in entries("diagnostic"):
        if figure := entry.value.figure(flow):
            write_png(png(figure), folder / f"{entry.name}.png")
    return "".join(map(_picture, drawn))


def _likelihoods(metrics: dict[str, Any], baseline: dict[str, Any] | None) -> str:
    split, title = ("test", "test") if "test" in metrics else ("val", "validation")
    lines = [(f"This model, on the {title} rows", "; ".join(describe(metrics[split])))]
    if baseline:
        lines.append(("A full-covariance Gaussian", describe(baseline["gaussian"])[0]))
    notes = ["Higher is better."]
    if split == "val":
        notes.append("These rows also chose the weights, so their figure is slightly flattering.")
    if baseline:
        notes.append(
            "The Gaussian treats bounds, discrete values and empty cells as the model does."
        )
    return _table(lines) + _text(" ".join(notes))


def _least_likely(flow: Flow, rows: Rows, scores: Tensor) -> str:
    order = scores.nan_to_num(math.inf, neginf=-math.inf).argsort()[:LEAST_LIKELY]
    rows, scores = rows[order], scores[order]
    shown = medium(flow.codec.medium).shown(flow, rows)
    if isinstance(shown, bytes):
        return _picture(shown)
    assert rows.number is not None
    parts = zip(rows.number.tolist(), scores, shown.to_numpy(), strict=True)
    lines = [(number, f"{score:.2f}", *cells) for number, score, cells in parts]
    header = "Data row", "log_prob", *shown.columns
    return _text("Look here for typing errors and outliers.") + _table(lines, header)


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(lines: Iterable[Sequence[Any]], header: Sequence[str] = ()) -> str:
    def line(cells: Sequence[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>\n"

    body = (line(header, "th") if header else "") + "".join(line(cells, "td") for cells in lines)
    return f'<div class="scroll"><table>{body}</table></div>'


def _picture(picture: Any) -> str:
    content = picture if isinstance(picture, bytes) else png(picture)
    return f'<img alt="" src="data:image/png;base64,{base64.b64encode(content).decode()}">'
