"""A file that says which pixels to fill."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flowzoo.errors import FlowzooError
from flowzoo.images.files import read_images


def read_mask(path: Path, shape: Sequence[int]) -> np.ndarray:
    """Booleans (n, 1, height, width) for images of `shape`, from one mask or one for each."""
    count, _, height, width = shape
    try:
        if path.suffix.lower() == ".npy":
            mask = np.load(path, allow_pickle=False) > 0
        else:
            mask = read_images(path).pixels.max(1) >= 128
    except FlowzooError:
        raise
    except (OSError, ValueError, EOFError, TypeError) as error:
        raise FlowzooError(f"Cannot read the mask {path}: {error}.") from error
    if mask.shape[-2:] != (height, width) or mask.size // (height * width) not in (1, count):
        raise FlowzooError(
            f"The mask {path} has shape {mask.shape}, but these images need ({height}, {width}) "
            f"or ({count}, {height}, {width})."
        )
    if not mask.any():
        raise FlowzooError(f"The mask {path} marks no pixel. Make those to fill white, or 1.")
    return np.broadcast_to(mask.reshape(-1, 1, height, width), (count, 1, height, width)).copy()
