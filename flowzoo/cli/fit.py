import shlex
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from flowzoo.cli.shared import source_and_overrides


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
            help="unf (the default for tables), nice (for images), cnf (the constrained flow, not "
            "the continuous one), or another that `flowzoo plugins` lists.",
        ),
    ] = None,
    val: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Validation data. Default: a tenth of SOURCE."),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COLS", help="Columns to leave out, with commas.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder. Default: a new one in runs/."),
    ] = None,
) -> None:
    """Train a flow, and write it to a run folder."""
    from flowzoo.api import configure
    from flowzoo.config.recipes import EXAMPLE
    from flowzoo.data import runfolder
    from flowzoo.data.sources import load_splits

    source, overrides = source_and_overrides(words)
    if val is not None:
        overrides["data.val"] = val
    if drop:
        overrides["data.drop"] = [name.strip() for names in drop for name in names.split(",")]
    config = configure(source or EXAMPLE, model, overrides)
    stem, name = Path(source or EXAMPLE).absolute().name.partition(".")[0], config.model["name"]
    folder = out or runfolder.fresh_folder(stem if name in stem else f"{stem}-{name}")

    from flowzoo.training.run import train

    run = train(config, partial(load_splits, config.data, config.seed), folder)
    if run.metrics:
        _summarize(run.metrics, name, folder, "png" if run.flow.codec.discrete else "csv")


def _summarize(metrics: dict[str, Any], name: str, folder: Path, ending: str) -> None:
    from flowzoo.analysis.evaluation import describe
    from flowzoo.data.runfolder import MODEL, SAMPLES

    print(
        f"Trained {name} ({metrics['parameters']:,} parameters) in {metrics['fit_seconds']:.1f} s, "
        f"and kept step {metrics['best_step']:,} of {metrics['steps']:,}."
    )
    for split, title in {"val": "Validation", "test": "Test"}.items():
        for i, line in enumerate(describe(metrics[split]) if split in metrics else []):
            print(f"{'' if i else title:<12}{line}")
    print(f"{'Model':<12}{folder / MODEL}\n{'Picture':<12}{folder / SAMPLES}")
    count = 64 if ending == "png" else 1000
    print(f"{'Next':<12}flowzoo sample {shlex.quote(str(folder))} -n {count} -o samples.{ending}")
