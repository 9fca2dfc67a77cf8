"""Images in files: folders of PNG and JPEG, and NumPy arrays."""

from __future__ import annotations

import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flowzoo.errors import FlowzooError, unknown
from flowzoo.files import replacing
from flowzoo.images.pixels import (
    MAX_BYTES,
    RESIZE,
    channels_first,
    check_size,
    opaque,
    resized,
    to_picture,
    to_pixels,
)

ENDINGS = (".png", ".jpg", ".jpeg")
# Past this size, a .npz may unpack to at most so many times its own.
FREELY_UNPACKED_BYTES, MOST_COMPRESSION = 256 << 20, 100
TILE_SIDE, GRID_SIDE = 128, 1024  # up to which a grid's images are enlarged
_UNREAD_ENDINGS = (".bmp", ".gif", ".tif", ".tiff", ".webp", ".heic", ".avif")
_IMAGE_KEYS = ("images", "x", "pixels", "data", "x_train", "train_images")
_LABEL_KEYS = ("labels", "y", "y_train", "train_labels")


class Images(NamedTuple):
    pixels: np.ndarray  # uint8, N × C × H × W, with C 1 or 3
    names: list[str] | None  # files, relative to the folder
    labels: np.ndarray | None  # int64 indices into `classes`
    classes: list[str] | None


def holds_images(path: Path) -> bool:
    """Whether `path` is for `read_images` rather than `read_table`. Reads a header at most."""
    ending = path.suffix.lower()
    if path.is_dir() or ending in (*ENDINGS, ".npz"):
        return True
    try:
        return ending == ".npy" and np.lib.format.open_memmap(path, mode="r").ndim in (3, 4)
    except (OSError, ValueError):
        return False


def read_images(path: Path, *, size: tuple[int, int] | None = None) -> Images:
    """Read a folder, one picture, a .npy or a .npz, resized to `size` (height, width) if given."""
    if size is not None and (len(size) != 2 or min(size) < 1):
        raise FlowzooError(f"A size is one or two positive numbers, as in {RESIZE}.")
    if not path.exists():
        raise FlowzooError(f"{path}: there is no such file or folder.")
    if path.is_dir():
        return _read_folder(path, size)
    if path.suffix.lower() in (".npy", ".npz"):
        return _read_arrays(path, size)
    return Images(_read_pictures([path], size), [path.name], None, None)


def write_images(pixels: np.ndarray, path: Path, columns: int | None = None) -> None:
    """Write uint8 N × C × H × W as a .png grid, `columns` wide, or as a .npy array."""
    ending = path.suffix.lower()
    if ending not in (".png", ".npy"):
        raise unknown("file ending for images", path.suffix or path.name, (".png", ".npy"))
    with replacing(path) as draft, draft.open("wb") as file:
        if ending == ".npy":
            np.save(file, pixels, allow_pickle=False)
        else:
            to_picture(grid(pixels, columns)).save(file, format="PNG")


def grid(pixels: np.ndarray, columns: int | None) -> np.ndarray:
    """The images side by side as one, C × H × W, enlarged if they are small."""
    count, channels, height, width = pixels.shape
    if count == 0 or (columns is not None and columns < 1):
        raise FlowzooError("A .png grid needs at least one image and one column.")
    columns = min(columns or math.ceil(math.sqrt(count)), count)
    rows = math.ceil(count / columns)
    longest = max(rows * height, columns * width)
    zoom = max(1, min(TILE_SIDE // max(height, width), GRID_SIDE // longest))
    height, width, gap = height * zoom, width * zoom, 2
    shape = (channels, rows * (height + gap) - gap, columns * (width + gap) - gap)
    whole = np.full(shape, 255, dtype=np.uint8)
    for index, image in enumerate(pixels):
        top, left = index // columns * (height + gap), index % columns * (width + gap)
        whole[:, top : top + height, left : left + width] = image.repeat(zoom, 1).repeat(zoom, 2)
    return whole


def _files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Visible files in sorted order, through links to folders but not round a loop of them."""
    if folder.resolve() in above:
        return
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _files(entry, above | {folder.resolve()})
        elif entry.suffix.lower() in _UNREAD_ENDINGS:
            raise FlowzooError(f"{entry} is neither PNG nor JPEG. Convert it or move it away.")
        elif entry.suffix.lower() in ENDINGS:
            yield entry


def _read_folder(folder: Path, size: tuple[int, int] | None) -> Images:
    try:
        files = list(_files(folder))
    except OSError as error:
        raise FlowzooError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if not files:
        raise FlowzooError(f"{folder} holds no PNG or JPEG files. For a table, name its file.")
    relative = [file.relative_to(folder) for file in files]
    labels = classes = None
    if all(len(name.parts) > 1 for name in relative):
        labels, classes = classes_of(np.array([name.parts[0] for name in relative]))
    names = [name.as_posix() for name in relative]
    return Images(_read_pictures(files, size), names, labels, classes)


def classes_of(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    values = values.astype(str) if values.dtype == object else values
    classes, labels = np.unique(values.ravel(), return_inverse=True)
    return labels.astype(np.int64), [str(name) for name in classes]


def _read_pictures(files: list[Path], size: tuple[int, int] | None) -> np.ndarray:
    pixels = np.empty((0, 0, 0, 0), dtype=np.uint8)
    if size is not None:
        check_size(len(files), (1, *size), files[0])
    for index, file in enumerate(files):
        image = resized(_decode(file), size)
        if index and image.shape[1:] != pixels.shape[2:]:
            raise FlowzooError(
                f"{file} is {image.shape[1]}×{image.shape[2]} (height × width), but {files[0]} is "
                f"{pixels.shape[2]}×{pixels.shape[3]}. Give them one size with {RESIZE}."
            )
        if len(image) > pixels.shape[1]:  # the first image, or the first in colour
            check_size(len(files), image.shape, file)
            earlier, pixels = pixels, np.empty((len(files), *image.shape), dtype=np.uint8)
            if index:
                pixels[:index] = earlier[:index]
        pixels[index] = image
    return pixels


def _decode(file: Path) -> np.ndarray:
    """One picture as uint8 C × H × W: upright, and over white where it is transparent."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(file, formats=("PNG", "JPEG")) as opened:
                picture = ImageOps.exif_transpose(opened)
        if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip at 255
            return np.rint(np.asarray(picture) / 257).astype(np.uint8)[None]
        grey = picture.mode in ("1", "L", "LA")
        colours = np.asarray(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise FlowzooError(
            f"{file} is past the limit of {Image.MAX_IMAGE_PIXELS:,} pixels. Save it smaller."
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or neither PNG nor JPEG"
        raise FlowzooError(f"Cannot read {file}: {cause}. Replace or remove it.") from error
    image = opaque(colours.transpose(2, 0, 1))
    if grey or (picture.mode == "P" and (image == image[0]).all()):
        return image[:1]
    return image


def _read_arrays(path: Path, size: tuple[int, int] | None) -> Images:
    values = None
    try:
        if path.suffix.lower() == ".npy":
            array: np.ndarray = np.lib.format.open_memmap(path, mode="r")
        else:
            with zipfile.ZipFile(path) as archive:
                array, values = _unpack(archive, path, size)
    except FlowzooError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or holds pickled objects"
        raise FlowzooError(f"Cannot read {path}: {cause}.") from error
    labels, classes = (None, None) if values is None else classes_of(values)
    return Images(to_pixels(array, str(path), size), None, labels, classes)


def _unpack(
    archive: zipfile.ZipFile, path: Path, size: tuple[int, int] | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The images in a .npz, and their labels if it has any. Other arrays are not loaded."""
    shapes, dtypes = {}, {}
    for member in archive.infolist():
        # Other methods, which NumPy never uses, unpack without a limit even for a header.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FlowzooError(f"{path} was not packed by NumPy. Save it with numpy.savez.")
        if (key := member.filename.removesuffix(".npy")) != member.filename:
            with archive.open(member) as file:
                if np.lib.format.read_magic(file) == (1, 0):  # every array of plain numbers
                    shapes[key], _, dtypes[key] = np.lib.format.read_array_header_1_0(file)

    def load(key: str) -> np.ndarray:
        with archive.open(f"{key}.npy") as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    candidates = [key for key, shape in shapes.items() if len(shape) in (3, 4)]
    chosen = [key for key in candidates if key.lower() in _IMAGE_KEYS] or candidates
    if len(chosen) != 1:
        found = ", ".join(f"{key} {shape}" for key, shape in shapes.items()) or "nothing"
        raise FlowzooError(
            f"{path} holds {found}. Save one array of 3 or 4 dimensions under the key 'images'."
        )
    count = shapes[chosen[0]][0]
    labels = [
        key
        for key, shape in shapes.items()
        if key.lower() in _LABEL_KEYS and shape in ((count,), (count, 1))
    ]
    sizes = [math.prod(shapes[key]) * dtypes[key].itemsize for key in chosen + labels[:1]]
    _check_unpacked(sum(map(abs, sizes)), path)
    image = channels_first(np.broadcast_to(False, shapes[chosen[0]])).shape[1:]
    check_size(count, (min(image[0], 3), *(size or image[1:])), path)
    return load(chosen[0]), load(labels[0]).ravel() if labels else None


def _check_unpacked(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise FlowzooError(f"{path} unpacks past the limit of {MAX_BYTES // 2**30} GiB.")
    if size > max(FREELY_UNPACKED_BYTES, MOST_COMPRESSION * path.stat().st_size):
        raise FlowzooError(
            f"{path} would unpack to {size >> 20:,} MiB, over {MOST_COMPRESSION} times its size. "
            "If that is right, save it uncompressed, with numpy.savez."
        )


def is_labelled(data: Any) -> bool:
    """Whether `data` is a pair of images and their labels."""
    pair = isinstance(data, tuple) and len(data) == 2
    return pair and np.ndim(data[0]) > 2 >= np.ndim(data[1])
