"""The pictures of a run, and report.html: one self-contained page that says how good it is."""

import base64
import math
import warnings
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
from flowzoo.report import pictures
from flowzoo.report.assessment import Assessment
from flowzoo.report.evaluation import describe
from flowzoo.report.predictions import Predictions
from flowzoo.report.ranks_figure import CAPTION, ranks_figure
from flowzoo.report.samples import Findings

LEAST_LIKELY, MOST_RULES = 10, 20


@torch.no_grad()
def write_report(
    flow: Flow,
    data: RunData,
    history: list[dict[str, Any]],
    metrics: dict[str, Any],
    found: Assessment,
    folder: Path,
    share_samples: Callable[[Callable[[], bytes]], None],
) -> None:
    """`share_samples` gets a way to draw a picture that shows none of the user's rows."""
    sections = {"Data and samples": _draw(flow, found.findings, folder, share_samples)}
    if found.predictions:
        sections = {"Predictions": _predictions(found.predictions)} | sections
    if found.ranks:
        write_png(picture := png(ranks_figure(found.ranks)), folder / runfolder.RANKS)
        sections["Coverage and ranks"] = _picture(picture) + _text(CAPTION)
    if blamed := found.findings.detection.blamed:
        lines = [(name, f"{lost:.3f}") for name, lost in blamed.items()]
        sections["What gives the samples away"] = _table(lines, ("", "AUC lost by shuffling it"))
    if rules := found.findings.rules:
        lines = [(words, f"{part:.2%}") for words, part in rules.each[:MOST_RULES]]
        sections["Rules"] = _table(lines, ("Rule", "Samples that break it"))
    shares = [(f"{p:.0%}", f"{q:.1%}") for p, q in found.calibration["coverage"].items()]
    sections |= {
        "Held-out log-likelihood": _likelihoods(metrics, found.baseline),
        "Learning curve": _picture(pictures.curve_figure(history, metrics["best_step"])),
        "Latent calibration": _picture(pictures.calibration_figure(found.calibration))
        + _table(shares, ("The prior's likeliest", "Held-out rows in it")),
        "The least likely held-out rows": _least_likely(flow, found.held, found.scores),
    }
    if columns := flow.codec.summary() + data.unmodelled():
        sections["Columns"] = _table(columns, ("Column", "Kind", ""))
    about = (
        f"{(flow.architecture or {}).get('name')}, {metrics['parameters']:,} parameters, "
        f"trained on {len(data.train):,} rows in {metrics['fit_seconds']:.1f} s"
    )
    items = (
        f'<li class="{mark}"><b>{mark.title()}</b><span>{escape(text)}</span></li>'
        for mark, text in found.verdicts.values()
    )
    page = Template(Path(__file__).with_name("page.html").read_text("utf-8")).substitute(
        title=escape(folder.absolute().name),
        about=escape(about),
        summary="".join(items),
        sections="\n".join(f"<h2>{title}</h2>\n{body}" for title, body in sections.items()),
    )
    runfolder.write_text(folder / runfolder.REPORT, page)


def _draw(
    flow: Flow, found: Findings, folder: Path, share: Callable[[Callable[[], bytes]], None]
) -> str:
    """Write the run's picture files, and return the report's pictures of data and samples."""
    samples, draw = found.samples, medium(flow.codec.medium).pictures
    drawn = draw(flow, found.shown, samples)
    share(lambda: draw(flow, None, Rows(samples.values))[0])
    write_png(drawn[0], folder / runfolder.SAMPLES)
    for entry in entries("diagnostic"):
        try:
            picture = png(figure) if (figure := entry.value.figure(flow)) else None
        except Exception as error:  # a plugin's fault must not cost every run its report
            warnings.warn(f"The diagnostic '{entry.name}' could not draw: {error!r}", stacklevel=1)
            continue
        if picture:
            write_png(picture, folder / f"{entry.name}.png")
    return "".join(map(_picture, drawn))


def _predictions(found: Predictions) -> str:
    shares = [(f"{due:.0%}", f"{held:.1%}") for due, held in found.coverage.items()]
    errors = zip(("This model", "Boosted trees"), (f"{e:.3g}" for e in found.errors), strict=True)
    return (
        _table(errors, ("", f"The {found.measure} on held-out rows"))
        + _table(shares, ("Central interval", "Held-out rows in it"))
        + _picture(found.figure())
        + _text("The PIT should be level. High ends mean that the intervals are too narrow.")
    )


def _likelihoods(metrics: dict[str, Any], baseline: dict[str, Any] | None) -> str:
    split, title = ("test", "test") if "test" in metrics else ("val", "validation")
    lines = [(f"This model, on the {title} rows", "; ".join(describe(metrics[split])))]
    if baseline:
        lines.append(("A full-covariance Gaussian", describe(baseline["gaussian"])[0]))
    notes = ["Higher is better."]
    if split == "val":
        notes.append("These rows also chose the weights, so their figure is slightly flattering.")
    if baseline:
        notes.append("The Gaussian too knows the bounds, discrete values and empty cells.")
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
