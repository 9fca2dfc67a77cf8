"""The run folder: its files, and making sure that one run at a time writes to it."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from flowzoo.errors import FlowzooError
from flowzoo.files import replacing
from flowzoo.registry import entries

FORMAT_VERSION = 2
MODEL, CONFIG, HISTORY = "model.safetensors", "config.yaml", "history.csv"
SAMPLES, RANKS, REPORT = "samples.png", "ranks.png", "report.html"
METRICS = "metrics.json"  # written last, so it marks a finished run
CHECKPOINT, IDENTITY, LOCK = "checkpoints/last.ckpt", "checkpoints/run.json", "checkpoints/lock"


def _run_files() -> list[str]:
    """All that a run may write. Each diagnostic may draw a picture under its own name."""
    pictures = [f"{entry.name}.png" for entry in entries("diagnostic")]
    return [MODEL, CONFIG, METRICS, HISTORY, SAMPLES, RANKS, REPORT, CHECKPOINT, *pictures]


def model_path(model: str | os.PathLike[str]) -> Path:
    """The model file that a path stands for: itself, or the one in a run folder."""
    path = Path(model).expanduser()
    if path.is_dir():
        if not (path / MODEL).exists():
            raise FlowzooError(f"{model} holds no {MODEL}, so it is not a finished run.")
        return path / MODEL
    if not path.exists():
        raise FlowzooError(f"There is no model file or run folder {model}. Check the path.")
    return path


def check_free(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FlowzooError(f"{folder} is a file. Name a folder for the run with --out.")
    for name in _run_files():
        if (folder / name).exists():
            unfinished = (folder / IDENTITY).exists() and not (folder / METRICS).exists()
            resume = ", continue it with --resume," if unfinished else ""
            raise FlowzooError(
                f"{folder} already holds a run ({name}). Choose another --out{resume} or delete it."
            )


@contextmanager
def held(folder: Path, numbered: bool) -> Iterator[Path]:
    """Create and lock the folder or, if `numbered`, the first of NAME, NAME-2, ... that is new.

    The system releases the lock when the process ends, however it ends.
    """
    from filelock import FileLock, Timeout

    try:
        for n in count(1) if numbered else ():
            try:
                (chosen := Path(f"{folder}-{n}") if n > 1 else folder).mkdir(parents=True)
            except FileExistsError:
                continue
            folder = chosen
            break
        (folder / LOCK).parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK)
        lock.acquire(blocking=False)
    except Timeout:
        raise FlowzooError(
            f"Another run is using {folder}. Stop it, or choose another --out."
        ) from None
    except OSError as error:
        raise FlowzooError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        for name in (*_run_files(), IDENTITY):
            for draft in (folder / name).parent.glob(f".[0-9]*.{Path(name).name}"):
                draft.unlink()  # a killed run was writing it
        yield folder
    finally:
        lock.release()


def as_json(value: Any) -> str:
    """Strict JSON, in which NaN and infinity become null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(part) for key, part in item.items()}
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=2)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise FlowzooError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def identity(folder: Path) -> dict[str, Any]:
    """What identifies the run: its id and format, a checksum of its data, and its codec."""
    found = read_json(folder / IDENTITY)
    if found.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise FlowzooError(f"{folder} is from a later version of flowzoo. Upgrade to resume it.")
    return found


def version_of(folder: Path) -> int:
    return identity(folder)["format_version"] if (folder / IDENTITY).exists() else FORMAT_VERSION
