"""What a run shows on standard error: the table of kinds, and the progress bar."""

import sys
import time
from collections import Counter
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from flowzoo.data.dataset import RunData

MOST_LINES, WIDEST_NAME = 40, 40
SECONDS_BETWEEN_DRAWS = {True: 0.2, False: 10.0}  # by whether it is a terminal


def show_columns(data: RunData) -> None:
    """Every column that is left out has a line. Of a wide table, the plain ones share one."""
    lines = data.codec.summary()
    if len(lines) > MOST_LINES:
        lines.sort(key=lambda line: not line[2])
        rest = Counter(kind for _, kind, _ in lines[MOST_LINES:])
        lines[MOST_LINES:] = [(f"{count} more", kind, "") for kind, count in rest.items()]
    # repr keeps a name's control characters from the terminal.
    lines = [(f"  {repr(n)[1:-1]}", k, repr(d)[1:-1]) for n, k, d in lines + data.unmodelled()]
    width = min(max((len(name) for name, _, _ in lines), default=0), WIDEST_NAME)
    for name, kind, details in [("Column", "Kind", ""), *lines] if lines else ():
        print(f"{name:<{max(width, 8)}}  {kind:<10}  {details}".rstrip(), file=sys.stderr)


class ProgressBar(Callback):
    """A live bar on a terminal, and elsewhere a line now and then."""

    def __init__(self) -> None:
        self.console = Console(stderr=True)
        self.live = self.console.is_terminal or self.console.is_jupyter
        columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
        self.bar = Progress(
            "Training",
            *columns,
            TextColumn("{task.description}"),
            console=self.console,
            auto_refresh=False,
            redirect_stdout=False,
        )
        self.due = 0.0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        steps = trainer.estimated_stepping_batches
        self.task = self.bar.add_task("", total=steps if steps > 0 else None)
        if self.live and trainer.is_global_zero:
            self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        if time.monotonic() >= self.due:
            self._draw(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._draw(trainer, pl_module)
        self._stop()

    def on_exception(self, *_: Any) -> None:
        self._stop()

    def _stop(self) -> None:
        if self.bar.live.is_started:
            self.bar.stop()

    def _draw(self, trainer: Trainer, module: Any) -> None:
        self.due = time.monotonic() + SECONDS_BETWEEN_DRAWS[self.live]
        if not trainer.is_global_zero:
            return
        text = f"val log_prob {module.latest['log_prob']:.3f}" if module.latest else ""
        self.bar.update(self.task, completed=trainer.global_step, description=text)
        if self.live:
            self.bar.refresh()
        else:
            self.console.print(self.bar.get_renderable())
