"""The W&B run. Offline by default, and never the reason that a training run is lost."""

import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from flowzoo.config.settings import RunConfig


@contextmanager
def process_restored() -> Iterator[None]:
    """Put back what starting W&B changes: its variables, and the hook for uncaught exceptions."""

    def variables() -> dict[str, str]:
        return {key: value for key, value in os.environ.items() if key.startswith("WANDB_")}

    before, hook = variables(), sys.excepthook
    try:
        yield
    finally:
        for key in variables():
            del os.environ[key]
        os.environ.update(before)
        sys.excepthook = hook


class Tracker:
    """A resumed run keeps its id. Offline it starts a new record, with the whole history."""

    def __init__(self, config: RunConfig, folder: Path, run_id: str) -> None:
        self.run: Any = None
        self.offline_record: Path | None = None
        self.step = -1
        settings = config.wandb
        mode = settings.mode or os.environ.get("WANDB_MODE") or "offline"
        if mode == "disabled":
            return
        offline = mode != "online"
        if offline:  # wandb reads this as it is imported, and reports errors even when offline
            os.environ["WANDB_ERROR_REPORTING"] = "false"
        with self._guard():
            import wandb

            swept = "WANDB_SWEEP_ID" in os.environ  # then the agent names the run and the project
            self.run = wandb.init(
                mode="offline" if offline else "online",
                dir=folder,
                id=None if swept else run_id,
                resume=None if offline or swept else "allow",
                project=None if swept else settings.project,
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
            self.step = self.run.step - 1
            self.offline_record = Path(self.run.dir).parent if offline else None

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.run = None
            warnings.warn(f"W&B failed, and the run goes on without it: {error}", stacklevel=1)

    def log(self, history: list[dict[str, Any]]) -> None:
        """The rows that W&B does not have yet."""
        new = takewhile(lambda row: row["step"] > self.step, reversed(history))
        with self._guard():
            for row in list(new)[::-1] if self.run else ():
                self.run.log({k: v for k, v in row.items() if v is not None}, step=row["step"])
                self.step = row["step"]

    def picture(self, draw: Callable[[], bytes]) -> None:
        """A PNG of samples, drawn only if it is needed. It must show none of the user's rows."""
        if self.run:
            with self._guard():
                import wandb
                from PIL import Image

                self.run.log({"samples": wandb.Image(Image.open(io.BytesIO(draw())))})

    def artifact(self, model: Path) -> None:
        if self.run:
            with self._guard():
                import wandb

                artifact = wandb.Artifact(f"model-{self.run.id}", "model")
                artifact.add_file(str(model.absolute()), skip_cache=True, policy="immutable")
                self.run.log_artifact(artifact)

    def finish(self, summary: dict[str, Any] | None) -> None:
        """End the run; as a failure if there is no summary."""
        if self.run:
            with self._guard():
                self.run.summary.update(summary or {})
                self.run.finish(exit_code=0 if summary else 1)
        self.run = None
