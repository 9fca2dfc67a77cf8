from pathlib import Path
from typing import Annotated

import typer

from flowzoo.cli.shared import say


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
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from flowzoo.config.overrides import parse_overrides
    from flowzoo.study import RESULTS, run_study

    overrides, folder = parse_overrides(words or []), out or Path("studies", Path(name).stem)
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("Cells", total=None)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if bar.disable:
                say(f"{done} of {total} cells are done.")

        results, axes = run_study(name, folder, overrides, workers, show)
    figure = "test_log_prob" if "test_log_prob" in results else "val_log_prob"
    groups = results.fillna(dict.fromkeys(axes, "")).groupby(axes or (lambda _: ""), sort=False)
    print(f"{figure} over the seeds:")
    print(groups[figure].agg(["median", "min", "max"]).round(4).to_string())
    print(f"Results in {folder / RESULTS}, with the figures beside it.")
