"""What the rest of flowzoo asks of images. See `flowzoo.data.medium.Medium`."""

from pathlib import Path
from typing import Any

import torch

from flowzoo.config.settings import DataSettings, RunConfig
from flowzoo.data.dataset import Rows
from flowzoo.data.features import Features
from flowzoo.data.medium import Fill, Job, source_name
from flowzoo.errors import FlowzooError
from flowzoo.figures import write_png
from flowzoo.flow.codec import NO_COLUMNS, as_tensor
from flowzoo.flow.flow import Flow
from flowzoo.flow.oddness import Tally, calibration_of
from flowzoo.images.classes import image_rows
from flowzoo.images.codec import CLASS, ImageCodec
from flowzoo.images.files import write_images
from flowzoo.images.inpaint import inpaint, named_mask
from flowzoo.images.loading import get_images
from flowzoo.images.loading import load as load
from flowzoo.images.masks import read_mask
from flowzoo.images.outliers import calibrate as calibrate
from flowzoo.images.outliers import p_values
from flowzoo.images.pictures import filled_picture, grids

WORDS, SAMPLE_ENDING, REPORT_ROWS = "images", "png", 500
ENDINGS = ".png", ".npy"
GRID_SIDE, MOST_PICTURED, MOST_PIXELS = 8, 4096, 1 << 32
CLASSES_IN_A_ROW = range(4, 17)
USUAL_FILLED, MOST_FILLED_PICTURED = 16, 256


def restore(description: dict[str, Any]) -> ImageCodec:
    shape, classes = tuple(description["shape"]), description.get("classes", ())
    return ImageCodec(shape, description["context"], classes)


def plain_codec(shape: tuple[int, ...], context: int) -> ImageCodec:
    return ImageCodec(shape, context)


def codec_of(data: Any) -> ImageCodec:
    return ImageCodec(get_images(data, DataSettings()).pixels.shape[1:])


def codec_for(codec: ImageCodec, config: RunConfig) -> ImageCodec:
    return codec


def read(data: Any, codec: ImageCodec, settings: DataSettings) -> Rows:
    return image_rows(get_images(data, settings, codec.shape), codec, settings, source_name(data))


def write_samples(job: Job, n: int | None, given: Any, temperature: float) -> list[str]:
    """Without a class, a class-conditional model takes its classes in turn."""
    flow, codec = job.flow, job.flow.codec
    if isinstance(given, Path) or (given and not codec.given):
        raise FlowzooError("Images can be given only class=VALUE, after a fit with --given class.")
    if job.output is None or job.ending not in ENDINGS:
        raise FlowzooError("Images need a file that ends in .png or .npy: add -o samples.png.")
    classes = codec.given[0].levels if codec.given and not given else []
    columns = len(classes) if len(classes) in CLASSES_IN_A_ROW else None
    count = GRID_SIDE * (columns or GRID_SIDE) if n is None else n
    most = MOST_PICTURED if job.ending == ".png" else MOST_PIXELS // flow.features
    if not 1 <= count <= most:
        raise FlowzooError(f"{job.output} can take 1 to {most:,} of these images, not {count:,}.")
    if classes:
        in_turn = {CLASS: [classes[i % len(classes)] for i in range(count)]}
        pixels = flow.sample((), in_turn, temperature)
    else:
        pixels = flow.sample(count, given, temperature)
    write_images(pixels.numpy(), job.output, columns)
    return []


@torch.no_grad()
def write_scores(job: Job, data: Path, settings: DataSettings, columns: list[str]) -> list[str]:
    import pandas as pd

    from flowzoo.tables.files import write_table

    if columns:
        raise FlowzooError(NO_COLUMNS)
    codec: Any = job.flow.codec
    images = get_images(data, settings, codec.shape)
    rows = image_rows(images, codec, settings, str(data))
    scores = job.flow.log_prob(rows.values, rows.context).double().numpy()
    names = images.names or range(1, len(scores) + 1)
    write_table([pd.DataFrame({"image": names, "log_prob": scores})], job.output)
    return []


def write_predictions(
    job: Job, data: Path, settings: DataSettings, target: str | None, quantiles: Any
) -> list[str]:
    raise FlowzooError(NO_COLUMNS)


def write_filled(job: Job, data: Any, settings: DataSettings, wishes: Fill) -> list[str]:
    """`data` may also be `Rows`."""
    if wishes.draws is not None:
        raise FlowzooError("--draws is for tables. For another filling of images, change --seed.")
    if wishes.mask is None or job.output is None or job.ending not in ENDINGS:
        raise FlowzooError(
            "For images, give a mask and a .png or .npy file: --mask top -o out.png."
        )
    codec: Any = job.flow.codec
    images = data if isinstance(data, Rows) else read(data, codec, settings)
    n = wishes.n or (USUAL_FILLED if job.ending == ".png" else None)
    pixels, parts = images.values[:n], []
    if Path(wishes.mask).is_file():
        hidden = torch.from_numpy(read_mask(Path(wishes.mask), images.values.shape))[:n]
    else:
        hidden = named_mask(wishes.mask, pixels.shape)
    for part in inpaint(job.flow, pixels, hidden, images[:n].context):
        parts.append(part)
        job.progress(sum(map(len, parts)) / len(pixels))
    filled = torch.cat(parts)
    if job.ending == ".png":
        few = (part[:MOST_FILLED_PICTURED] for part in (pixels, hidden, filled))
        write_png(filled_picture(*few), job.output)
    else:
        write_images(filled.numpy(), job.output)
    error = ((filled.float() - pixels) / 255).square()[hidden.expand_as(pixels)].mean()
    count = f"Filled {len(pixels):,} images."
    return [f"{count} Mean squared change, on a scale of 0 to 1: {error:.4f}."]


def write_outliers(job: Job, data: Any, settings: DataSettings) -> list[str]:
    """`data` may also be `Rows`."""
    import pandas as pd

    from flowzoo.tables.files import write_table

    calibration_of(job.flow)  # before the images are read
    if isinstance(data, Rows):
        pixels, names = data.values, None
    else:
        images = get_images(data, settings, job.flow.codec.shape)
        pixels, names = as_tensor(images.pixels, "images"), images.names
    found, tally = p_values(job.flow, pixels, job.progress), Tally()
    tally.add(found)
    frame = pd.DataFrame({"image": names or range(1, len(found) + 1), "p_value": found})
    write_table([frame], job.output)
    return [tally.words("images")]


def pictures(flow: Flow, data: Rows | None, samples: Rows) -> list[bytes]:
    groups = {"Data": data, "Samples": samples}
    return [grids({k: rows.values[: GRID_SIDE**2] for k, rows in groups.items() if rows})]


def shown(flow: Flow, rows: Rows) -> Any:
    assert rows.number is not None
    return grids({f"Images {', '.join(map(str, rows.number.tolist()))}": rows.values}, len(rows))


def features(flow: Flow, rows: Rows) -> Features:
    from flowzoo.images.features import image_features

    return image_features(rows)
