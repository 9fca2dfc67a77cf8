"""The W&B run. Offline by default, and never the reason that a training run is lost."""

import io
import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from flowzoo.config.settings import RunConfig

MODES = ("disabled", "offline", "online")  # from the most private
VARIABLES = {
    "project": "WANDB_PROJECT",
    "entity": "WANDB_ENTITY",
    "group": "WANDB_RUN_GROUP",
    "name": "WANDB_NAME",
}


def _mode(configured: str | None, overridden: bool) -> str:
    """An override decides. A file may come from anyone, so it can only make a run more private."""
    if configured and overridden:
        return configured
    variable = os.environ.get("WANDB_MODE", "").lower()
    if configured == "online" and not variable:
        warnings.warn(
            "A file cannot put W&B online, so this run is offline. "
            "Add wandb.mode=online to the command, or set WANDB_MODE=online.",
            stacklevel=1,
        )
    allowed = variable if variable in MODES else "offline"
    return min(allowed, configured or allowed, key=MODES.index)


def _names(config: RunConfig, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The run's project, entity, group and name: by an override, a variable or the config."""
    names = {key: getattr(config.wandb, key) for key in VARIABLES}
    for key, variable in VARIABLES.items():
        if f"wandb.{key}" not in overrides:
            names[key] = os.environ.get(variable) or names[key]
    return names


def _without_folders(node: Any) -> Any:
    """A config with each whole path cut down to its file's name."""
    if isinstance(node, dict):
        return {key: _without_folders(value) for key, value in node.items() if key != "root"}
    if isinstance(node, list):
        return [_without_folders(item) for item in node]
    whole = isinstance(node, str | Path) and Path(node).is_absolute()
    return Path(node).name if whole else node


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


def _remove_logs(record: Path) -> None:
    """W&B's debugging logs are full of paths, and syncing needs none of them."""
    shutil.rmtree(record / "logs", ignore_errors=True)
    for link in record.parent.glob("debug*.log"):
        link.unlink()


class Tracker:
    """A resumed run keeps its id. Offline it starts a new record, with the whole history."""

    def __init__(
        self, config: RunConfig, overrides: Mapping[str, Any], folder: Path, run_id: str
    ) -> None:
        self.run: Any = None
        self.offline_record: Path | None = None
        self.step = -1
        mode = _mode(config.wandb.mode, "wandb.mode" in overrides)
        names = _names(config, overrides)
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
                dir=folder.absolute(),  # its service stays in the folder of the first run
                id=None if swept else run_id,
                resume=None if offline or swept else "allow",
                project=None if swept else names["project"],
                entity=names["entity"],
                group=names["group"],
                name=names["name"] or folder.absolute().name,
                config=_without_folders(config.tree()),
                reinit="create_new",
                settings=wandb.Settings(
                    silent=offline,
                    console="off",
                    disable_git=offline,
                    save_code=False,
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
        if self.run and self.offline_record:
            # An artifact would be recorded by its whole path, and be lost when the folder moved.
            with self._guard():
                self.run.save(shutil.copy(model, self.run.dir), self.run.dir, policy="now")
        elif self.run:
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
                if self.offline_record:
                    _remove_logs(self.offline_record)
        self.run = None
