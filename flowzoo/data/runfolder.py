"""The run folder."""

import json
import math
from itertools import count
from pathlib import Path
from typing import Any

from flowzoo.errors import FlowzooError
from flowzoo.files import replacing

MODEL, CONFIG, METRICS, HISTORY = "model.safetensors", "config.yaml", "metrics.json", "history.csv"
SAMPLES, SPECTRUM, CHECKPOINT = "samples.png", "spectrum.png", "checkpoints/last.ckpt"


def fresh_folder(stem: str) -> Path:
    """runs/STEM, or runs/STEM-2 and so on where that is taken."""
    names = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
    return next(path for name in names if not (path := Path("runs", name)).exists())


def check_free(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FlowzooError(f"{folder} is a file. Name a folder for the run with --out.")
    for name in (MODEL, CONFIG, METRICS, HISTORY, SAMPLES, SPECTRUM, CHECKPOINT):
        if (folder / name).exists():
            raise FlowzooError(
                f"{folder} already holds a run ({name}). Choose another --out, or delete it."
            )


def claim(folder: Path, config: str) -> None:
    """Start a run by creating its config, which only one of two racing runs can do."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / CONFIG).open("x", encoding="utf-8") as file:
            file.write(config)
    except OSError as error:
        check_free(folder)
        raise FlowzooError(f"Cannot write to {folder}: {error.strerror}.") from error


def as_json(value: Any) -> str:
    """Strict JSON, in which NaN and infinity become null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(part) for key, part in item.items()}
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=2)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
