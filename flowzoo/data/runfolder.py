"""The run folder: its files, and making sure that one run at a time writes to it."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from flowzoo.errors import FlowzooError
from flowzoo.files import replacing
from flowzoo.flow.modelfile import NAME_IN_RUN

MODEL, CONFIG, HISTORY = NAME_IN_RUN, "config.yaml", "history.csv"
SAMPLES, SPECTRUM, REPORT = "samples.png", "spectrum.png", "report.html"
METRICS = "metrics.json"  # written last, so it marks a finished run
CHECKPOINT, IDENTITY, LOCK = "checkpoints/last.ckpt", "checkpoints/run.json", "checkpoints/lock"
RUN_FILES = (MODEL, CONFIG, METRICS, HISTORY, SAMPLES, SPECTRUM, REPORT, CHECKPOINT)


def check_free(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FlowzooError(f"{folder} is a file. Name a folder for the run with --out.")
    for name in RUN_FILES:
        if (folder / name).exists():
            unfinished = (folder / IDENTITY).exists() and not (folder / METRICS).exists()
            raise FlowzooError(
                f"{folder} already holds a run ({name}). Choose another --out"
                f"{', continue it with --resume,' * unfinished} or delete it."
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
        for name in (*RUN_FILES, IDENTITY):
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
