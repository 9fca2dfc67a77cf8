"""The pictures of a run, and report.html: one self-contained page that says how good it is."""

import base64
import math
from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import torch
from torch import Tensor

from flowzoo.analysis import checks, pictures
from flowzoo.analysis.evaluation import describe
from flowzoo.analysis.table_pictures import marginals_figure, table_figure
from flowzoo.data import runfolder
from flowzoo.data.dataset import Rows, RunData
from flowzoo.flow.codecs import TableCodec
from flowzoo.flow.flow import Flow

LEAST_LIKELY = 10
MOST_COLUMNS = 60


class Verdict(NamedTuple):
    good: bool | None  # None where the rows are too few to tell
    text: str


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
    codec, flow = flow.codec, flow.cpu()
    count = 5000 if flow.chunk_rows > 1000 else 2000 if isinstance(codec, TableCodec) else 500
    shown = _some(data.train, count)
    samples = _samples(flow, shown, count)
    sections: list[tuple[str, str]] = []
    if isinstance(codec, TableCodec):
        main = pictures.png(table_figure(flow, shown, samples))
        extra = "" if flow.features <= 1 else _picture(marginals_figure(flow, shown, samples))
        share_samples(lambda: pictures.png(table_figure(flow, None, Rows(samples.values))))
    else:
        main, extra = (
            pictures.png(pictures.grids(Data=shown.values[:64], Samples=samples.values[:64])),
            "",
        )
        share_samples(lambda: pictures.png(pictures.grids(Samples=samples.values[:64])))
    pictures.write(main, folder / runfolder.SAMPLES)
    if spectrum := pictures.spectrum_figure(flow):
        pictures.write(pictures.png(spectrum), folder / runfolder.SPECTRUM)

    split = "val" if data.test is None else "test"
    everything = data.held_out[:50_000]
    scores = flow.log_prob(everything.values, everything.context)
    held, log_prob = everything[scores.isfinite()], scores[scores.isfinite()]
    if len(held) < 2:
        held, log_prob = data.val, flow.log_prob(data.val.values, data.val.context)
    typical = _some(held, min(count, 2000))
    fitted = data.train[torch.randperm(len(data.train))[: min(50_000, (1 << 25) // flow.features)]]
    baseline = checks.against_gaussian(flow, fitted, held[:10_000], log_prob[:10_000])
    verdicts = [_likelihood(baseline), _training(metrics, history)]
    lines = [
        (
            f"This model, on the {'validation' if split == 'val' else 'test'} rows",
            "; ".join(describe(metrics[split])),
        )
    ]
    if baseline:
        gaussian = baseline["gaussian"]
        lines += [
            (
                "A full-covariance Gaussian",
                f"{gaussian['log_prob']:.4f} ± {gaussian['stderr']:.4f} nats per row, on {gaussian['rows']:,} rows",
            )
        ]
    note = (
        "Higher is better. "
        + "The validation rows also chose the weights, so their figure is slightly flattering. "
        * (split == "val")
    )
    note += (
        "The Gaussian treats bounds, categories and empty cells as the model does."
        * isinstance(codec, TableCodec)
    )
    sections += [("Held-out log-likelihood", _table(lines) + _text(note))]
    sections += [("Learning curve", _picture(pictures.curve_figure(history, metrics["best_step"])))]
    sections += [("Data and samples", _picture(main) + extra)]
    if len(typical) >= 4:
        calibration = checks.calibration(flow, typical)
        test = checks.two_sample_test(flow, typical, _samples(flow, typical, len(typical)))
        verdicts += [_two_sample(test), _calibrated(calibration)]
        shares = [
            (f"{share:.0%}", f"{found:.1%}") for share, found in calibration["coverage"].items()
        ]
        coverage = _table(shares, ("The prior's likeliest", "Held-out rows in it"))
        sections += [
            (
                "Latent calibration",
                _text(verdicts[-1].text)
                + _picture(pictures.calibration_figure(calibration))
                + coverage,
            )
        ]
        sections += [("Classifier two-sample test", _text(verdicts[-2].text))]
    verdicts += [
        _round_trip(checks.round_trip_error(flow, held[:64]), isinstance(codec, TableCodec))
    ]
    sections += [("Round trip", _text(verdicts[-1].text))]
    sections += [("The least likely held-out rows", _least_likely(flow, everything, scores))]
    if isinstance(codec, TableCodec):
        sections += [("Columns", _table(codec.summary(data.left_out), ("Column", "Kind", "")))]

    marks = {True: ("good", "Good"), False: ("poor", "Watch"), None: ("unsure", "Unsure")}
    summary = "".join(
        f'<li class="{marks[v.good][0]}"><b>{marks[v.good][1]}</b><span>{escape(v.text)}</span></li>'
        for v in verdicts
    )
    page = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).substitute(
        title=escape(folder.absolute().name),
        about=escape(
            f"{(flow.architecture or {}).get('name')}, {metrics['parameters']:,} parameters, "
            f"trained on {len(data.train):,} rows in {metrics['fit_seconds']:.1f} s"
        ),
        summary=summary,
        sections="\n".join(f"<h2>{title}</h2>\n{body}" for title, body in sections),
    )
    runfolder.write_text(folder / runfolder.REPORT, page)


def _likelihood(baseline: dict[str, Any] | None) -> Verdict:
    if baseline is None:
        return Verdict(None, "There are too few rows for their size to compare with a Gaussian.")
    lead, error = baseline["lead"]["log_prob"], baseline["lead"]["stderr"]
    size = f"{abs(lead):.3f} ± {error:.3f} nats per row"
    if not abs(lead) > 2 * error:
        return Verdict(
            None,
            f"The model and a Gaussian fit held-out rows about equally well (apart by {size}).",
        )
    return Verdict(
        lead > 0,
        f"The model fits held-out rows {'better' if lead > 0 else 'worse'} than a Gaussian, by {size}.",
    )


def _training(metrics: dict[str, Any], history: list[dict[str, Any]]) -> Verdict:
    kept, last = metrics["best_step"], history[-1]["step"]
    if metrics["diverged_at_step"] is not None:
        return Verdict(
            False, f"Training diverged, and went back to step {kept:,}. Try a lower learning rate."
        )
    if kept == 0:
        return Verdict(
            None,
            "Training brought no clear gain, so the model is the simple one that it started from.",
        )
    if kept < 0.7 * last:
        return Verdict(
            True,
            f"The model began to overfit after step {kept:,}, and the weights of that step were kept.",
        )
    return Verdict(
        True, f"Training ran {last:,} steps without overfitting; a longer run may gain a little."
    )


def _two_sample(test: dict[str, float]) -> Verdict:
    accuracy, error = test["accuracy"], test["stderr"]
    figure = f"It is right {accuracy:.0%} ± {error:.0%} of the time, where guessing gives 50%."
    if accuracy > max(0.5 + 2 * error, 0.6):
        return Verdict(False, f"A classifier can tell samples from real rows. {figure}")
    if error > 0.06:
        return Verdict(
            None, f"There are too few held-out rows for a classifier to judge the samples. {figure}"
        )
    return Verdict(True, f"A classifier can hardly tell samples from real rows. {figure}")


def _calibrated(calibration: dict[str, Any]) -> Verdict:
    rows, coverage = calibration["rows"], calibration["coverage"]
    figure = f"The region that should hold 90% of held-out rows holds {coverage[0.9]:.0%}."
    if any(
        abs(found - p) > 0.04 + 3 * math.sqrt(p * (1 - p) / rows) for p, found in coverage.items()
    ):
        return Verdict(
            False, f"The latent values stray from the prior, so do not trust the tails. {figure}"
        )
    return Verdict(
        True if rows >= 100 else None,
        f"The latent values follow the prior, as far as {rows:,} rows show. {figure}",
    )


def _round_trip(error: float, table: bool) -> Verdict:
    size = f"{error:.1g} σ" if table else f"{error:g} grey levels"
    return Verdict(
        error < 1e-6, f"Encoding a row and decoding it changes a value by at most {size}."
    )


def _least_likely(flow: Flow, rows: Rows, scores: Tensor) -> str:
    order = scores.nan_to_num(math.inf, neginf=-math.inf).argsort()[:LEAST_LIKELY]
    rows, scores = rows[order], scores[order]
    numbers = (order + 1 if rows.number is None else rows.number).tolist()
    if not isinstance(flow.codec, TableCodec):
        return _picture(
            pictures.grids(LEAST_LIKELY, **{f"Images {', '.join(map(str, numbers))}": rows.values})
        )
    frame = flow.codec.frame(rows.values, rows.context).iloc[:, :MOST_COLUMNS]
    cells = [
        [
            "" if empty else f"{cell:.8g}" if isinstance(cell, float) else cell
            for cell, empty in zip(*pair, strict=True)
        ]
        for pair in zip(frame.to_numpy(object), frame.isna().to_numpy(), strict=True)
    ]
    lines = [
        (n, f"{score:.2f}", *line) for n, score, line in zip(numbers, scores, cells, strict=True)
    ]
    return _text("Look here for typing errors and outliers.") + _table(
        lines, ("Data row", "log_prob", *frame.columns)
    )


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(lines: Iterable[Sequence[Any]], header: Sequence[str] = ()) -> str:
    def line(cells: Sequence[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>\n"

    body = (line(header, "th") if header else "") + "".join(line(cells, "td") for cells in lines)
    return f'<div class="scroll"><table>{body}</table></div>'


def _picture(picture: Any) -> str:
    content = picture if isinstance(picture, bytes) else pictures.png(picture)
    return f'<img alt="" src="data:image/png;base64,{base64.b64encode(content).decode()}">'
