"""Arrays of images as uint8 N × C × H × W, and the limits on their size."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from flowzoo.errors import FlowzooError

if TYPE_CHECKING:
    from PIL import Image

MAX_VALUES = 3 * 256 * 256  # in one image, after resizing
MAX_BYTES = 16 * 2**30  # in all the images
BLOCK_VALUES = 1 << 22
TOLERANCE, HALF_TOLERANCE = 1e-3, 0.07  # in grey levels; the second for float16
RESIZE = "data.resize=32 or data.resize=[H,W]"


def channels_first(images: Any, shape: tuple[int, ...] | None = None) -> Any:
    """An array or tensor with its last axes as C × H × W, if they are H × W or H × W × C.

    A model's `shape` settles which they are. Without one, the first axis counts the images.
    """
    if shape is None:
        grey = images.ndim == 3
        last = images.ndim == 4 and images.shape[1] not in (1, 3) and images.shape[3] in (1, 3, 4)
    else:
        other = images.shape[-3:] != shape
        grey = other and shape[0] == 1 and images.shape[-2:] == shape[1:]
        last = other and images.shape[-3:] == (*shape[1:], shape[0])
    if grey:
        return images[..., None, :, :]
    return images.swapaxes(-1, -2).swapaxes(-2, -3) if last else images


def to_pixels(array: np.ndarray, source: str, size: tuple[int, int] | None = None) -> np.ndarray:
    """N × H × W, N × H × W × C or N × C × H × W as uint8 N × C × H × W, resized to `size`."""
    shape, array = array.shape, channels_first(array)
    if array.ndim != 4 or array.shape[1] not in (1, 3, 4) or 0 in shape[1:]:
        raise FlowzooError(
            f"{source}: images are N×H×W, N×H×W×C or N×C×H×W, with 1 or 3 channels, but this "
            f"array has shape {shape}."
        )
    result = (min(array.shape[1], 3), *(size or array.shape[2:]))
    check_size(len(array), result, source)
    if array.dtype.kind not in "biuf":
        raise FlowzooError(f"{source}: pixels are numbers, but this array holds {array.dtype}.")
    pixels = np.empty((len(array), *result), dtype=np.uint8)
    step = max(1, BLOCK_VALUES // math.prod(array.shape[1:]))
    for start in range(0, len(array), step):
        block = opaque(grey_levels(array[start : start + step], source))
        pixels[start : start + step] = [resized(i, size) for i in block] if size else block
    return pixels


def grey_levels(block: np.ndarray, source: str = "The data") -> np.ndarray:
    """Whole numbers from 0 to 255, or those divided by 255, as uint8.

    Each image says for itself which it has, so that it does not depend on the others. Floats that
    are all 0 or 1 are black and white, not the two darkest greys.
    """
    if block.dtype == np.uint8:
        return block
    unit = (block.max((-3, -2, -1), keepdims=True) <= 1 + TOLERANCE) & (block.dtype.kind in "bf")
    scaled = block.astype(np.float64) * np.where(unit, 255, 1)
    levels = np.rint(scaled.clip(0, 255))
    tolerance = HALF_TOLERANCE if block.dtype == np.float16 else TOLERANCE
    wrong = ~(np.abs(scaled - levels) <= tolerance)
    if wrong.any():
        raise FlowzooError(
            f"{source}: {block[wrong][0]:g} is not an 8-bit grey level. Give uint8, whole numbers "
            "from 0 to 255, or those divided by 255. Do not normalize; the model does."
        )
    return levels.astype(np.uint8)


def check_size(count: int, shape: tuple[int, ...], source: object) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise FlowzooError(
            f"{source}: an image of {'×'.join(map(str, shape))} values is past the limit of "
            f"3×256×256. Shrink the images with {RESIZE}."
        )
    if count * math.prod(shape) > MAX_BYTES:
        raise FlowzooError(
            f"{source}: {count:,} such images are past the limit of {MAX_BYTES // 2**30} GiB. "
            f"Use fewer, or shrink them with {RESIZE}."
        )


def opaque(image: np.ndarray) -> np.ndarray:
    """RGBA laid over white. The channels are the third axis from the end."""
    if image.shape[-3] != 4:
        return image
    colour, alpha = np.split(image.astype(np.uint16), [3], axis=-3)
    return ((colour * alpha + 255 * (255 - alpha) + 127) // 255).astype(np.uint8)


def resized(image: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    """C × H × W stretched to `size`."""
    from PIL import Image

    if size is None or image.shape[1:] == tuple(size):
        return image
    picture = to_picture(image).resize((size[1], size[0]), Image.Resampling.BICUBIC)
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)


def to_picture(image: np.ndarray) -> Image.Image:
    from PIL import Image

    return Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
