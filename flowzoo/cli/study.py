import sys
from pathlib import Path
from typing import Annotated

import typer

from flowzoo.cli.shared import progress, say


def study(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="A study that `flowzoo plugins` lists, or a YAML file."
        ),
    ],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY=VALUE]...",
            help="Overrides for every cell. seeds=[0,1] and AXIS=[...] change the grid.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Its folder. Default: studies/NAME.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Cells to run at once. Default: one for each core.")
    ] = None,
) -> None:
    """Run a grid of overrides over several seeds, skipping the cells that are done."""
    from flowzoo.config.overrides import parse_overrides
    from flowzoo.study import RESULTS, run_study

    overrides, folder = parse_overrides(words or []), out or Path("studies", Path(name).stem)
    with progress("Cells") as show:

        def report(done: int, total: int) -> None:
            show(done / total)
            if not sys.stderr.isatty():
                say(f"{done} of {total} cells are done.")

        results, axes = run_study(name, folder, overrides, workers, report)
    figure = "test_log_prob" if "test_log_prob" in results else "val_log_prob"
    groups = results.fillna(dict.fromkeys(axes, "")).groupby(axes or (lambda _: ""), sort=False)
    print(f"{figure} over the seeds:")
    print(groups[figure].agg(["median", "min", "max"]).round(4).to_string())
    print(f"Results in {folder / RESULTS}, with the figures beside it.")
