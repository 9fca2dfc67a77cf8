import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from flowzoo.cli.shared import source_and_overrides
from flowzoo.errors import FlowzooError


def fit(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE] [KEY=VALUE]...",
            help="A data file, a folder of images, a YAML file, or the name of a recipe or data "
            "set; without one, an example. Then config overrides, such as model.width=64.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="any-order (the default for mixed tables), unf (for continuous ones), nice (for "
            "images), cnf (the constrained flow, not "
            "the continuous one), or another that `flowzoo plugins` lists. A zoo model, a "
            "run folder or a model file is fine-tuned.",
        ),
    ] = None,
    val: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Validation data. Default: a tenth of SOURCE."),
    ] = None,
    given: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLS", help="Columns to condition on, with commas. For images, class."
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Model only these columns, given all the others."),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COLS", help="Columns to leave out, with commas.")
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that holds each row's weight.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder. Default: a new one in runs/."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in --out from its last checkpoint.")
    ] = False,
) -> None:
    """Train a flow, and write it to a run folder."""
    from flowzoo.api import configure
    from flowzoo.config.overrides import split_names
    from flowzoo.config.recipes import EXAMPLE
    from flowzoo.runfolder import CONFIG

    source, overrides = source_and_overrides(words)
    columns = {"data.given": given, "data.target": target, "data.drop": drop}
    for key, lists in columns.items():
        if lists:
            overrides[key] = [name for names in lists for name in split_names(names)]
    overrides |= {
        k: v for k, v in {"data.val": val, "data.weight": weight}.items() if v is not None
    }
    if resume and out is None:
        raise FlowzooError("--resume needs the run's folder: --out DIR.")
    if resume and out and source is None:
        if not (out / CONFIG).is_file():
            raise FlowzooError(
                f"{out} holds no run to resume. Start one: flowzoo fit SOURCE --out DIR."
            )
        source = str(out / CONFIG)
    plan = configure(source or EXAMPLE, model, overrides)
    stem = Path(source or EXAMPLE).absolute().name.partition(".")[0]

    from flowzoo.runs.run import Run

    outcome = Run(plan, out, stem=None if out else stem, resume=resume).train()
    if outcome.metrics:
        _summarize(outcome)


def _summarize(outcome: Any) -> None:
    from flowzoo.media import medium
    from flowzoo.report.evaluation import describe
    from flowzoo.runfolder import MODEL, REPORT, SAMPLES

    metrics, folder, codec = outcome.metrics, outcome.folder, outcome.flow.codec
    print(
        f"Trained {outcome.config.model['name']} ({metrics['parameters']:,} parameters) in "
        f"{metrics['fit_seconds']:.1f} s, "
        f"and kept step {metrics['best_step']:,} of {metrics['steps']:,}."
    )
    for split, title in {"val": "Validation", "test": "Test"}.items():
        for i, line in enumerate(describe(metrics[split]) if split in metrics else []):
            print(f"{'' if i else title:<12}{line}")
    report = metrics.get("report", {})
    for name, mark in report.get("verdicts", {}).items():
        if mark == "watch":
            print(f"{'Watch':<12}{report['messages'][name]}")
    lines = {"Model": folder / MODEL, "Picture": folder / SAMPLES, "Report": folder / REPORT}
    if outcome.offline_record:
        lines["W&B"] = shlex.join(["wandb", "sync", os.path.relpath(outcome.offline_record)])
    command = ["flowzoo", "sample", str(folder)]
    for name, value in codec.context_coder.example().items():
        command += ["--given", f"{name}={value}"]
    lines["Next"] = shlex.join([*command, "-o", f"samples.{medium(codec.medium).SAMPLE_ENDING}"])
    if outcome.config.data.target and codec.row_shape == (1,) and outcome.config.data.path:
        data = os.path.relpath(outcome.config.data.path)
        lines["Next"] = shlex.join(["flowzoo", "predict", str(folder), data, "-o", "predicted.csv"])
    for title, line in lines.items():
        print(f"{title:<12}{line}")
