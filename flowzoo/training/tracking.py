"""The W&B run. Offline by default, and never the reason that a training run is lost."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flowzoo.config.settings import RunConfig


class Tracker:
    def __init__(self, config: RunConfig, folder: Path) -> None:
        self.run: Any = None
        settings = config.wandb
        mode = settings.mode or os.environ.get("WANDB_MODE") or "offline"
        if mode == "disabled":
            return
        offline = mode != "online"
        if offline:  # wandb reads this as it is imported, and reports errors even when offline
            os.environ["WANDB_ERROR_REPORTING"] = "false"
        with self._guard():
            import wandb

            self.run = wandb.init(
                mode=mode,  # type: ignore[arg-type]
                dir=folder,
                project=settings.project,
                entity=settings.entity,
                group=settings.group,
                name=settings.name or folder.name,
                config=config.tree(),
                reinit="create_new",
                settings=wandb.Settings(
                    silent=offline,
                    console="off",
                    disable_git=offline,
                    # Gathering these asks a cloud's metadata address.
                    x_disable_stats=offline,
                    x_disable_meta=offline,
                    x_disable_machine_info=offline,
                ),
            )

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.run = None
            warnings.warn(f"W&B failed, and the run goes on without it: {error}", stacklevel=1)

    def log(self, row: dict[str, Any]) -> None:
        if self.run is not None:
            with self._guard():
                self.run.log(row, step=row["step"])

    def finish(self, summary: dict[str, Any] | None) -> None:
        """End the run; as a failure if there is no summary."""
        if self.run is not None:
            with self._guard():
                self.run.summary.update(summary or {})
                self.run.finish(exit_code=0 if summary else 1)
