"""Writing the model file: one safetensors file whose metadata describes the model in JSON."""

import json
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from flowzoo.errors import FlowzooError
from flowzoo.files import replacing
from flowzoo.flow.oddness import Calibration
from flowzoo.registry import find, names_in

FORMAT_VERSION = 2
LARGEST_HALF = 6e4  # float16 ends at 65,504


def checksum(tensors: dict[str, Tensor]) -> int:
    crc = 0
    for name in sorted(tensors):
        if tensors[name].numel():
            crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return crc


def write_model(flow: Any, path: Path, half: bool = False) -> None:
    """With `half`, the matrices of linear and convolutional layers are stored in float16."""
    if flow.architecture is None:
        raise FlowzooError("Only a flow from flowzoo.build, fit or load can be saved.")
    used = set(names_in("prior", flow.architecture["prior"]))
    for layer in flow.architecture["layers"]:
        used.update(names_in("layer", layer))
    if "summary" in flow.architecture:
        used.update(names_in("summary", flow.architecture["summary"]))
    tensors = {name: value.cpu().contiguous() for name, value in flow.state_dict().items()}
    for name, part in flow.named_modules() if half else ():
        if isinstance(part, nn.Linear | nn.Conv2d) and part.weight.abs().max() < LARGEST_HALF:
            tensors[f"{name}.weight"] = tensors[f"{name}.weight"].half()
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": flow.architecture,
        "codec": flow.codec.describe(),
        "dtype": "float64" if flow.dtype == torch.float64 else "float32",
        "plugins": [
            {"kind": e.kind, "name": e.name, "package": e.package, "version": e.version}
            for e in (find(*component) for component in sorted(used))
        ],
        "crc32": checksum(tensors),
    }
    _write(path, tensors, description, flow.calibration)


def copy_model(source: Path, path: Path, calibration: Calibration) -> None:
    """The model file with another calibration for outliers, and all else as it is stored."""
    with safetensors.safe_open(source, "pt") as file:
        description = json.loads(file.metadata()["flowzoo"])
    _write(path, safetensors.torch.load_file(source), description, calibration)


def _write(
    path: Path,
    tensors: dict[str, Tensor],
    description: dict[str, Any],
    calibration: Calibration | None,
) -> None:
    if calibration is not None:
        description = description | {"outliers": asdict(calibration)}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, {"flowzoo": json.dumps(description)}))
