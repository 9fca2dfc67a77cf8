"""Reading the model file, which is checked before anything is built from it."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.assembly import assemble, check_architecture
from flowzoo.flow.budget import allocation_limit, check_declared
from flowzoo.flow.codec import Codec
from flowzoo.flow.flow import Flow
from flowzoo.flow.oddness import Calibration
from flowzoo.flow.saving import FORMAT_VERSION, checksum
from flowzoo.registry import UNPACKAGED, entries, preferring, problems

RestoreCodec = Callable[[dict[str, Any]], Codec]
# Room for what constructors make besides the stored tensors, such as masks.
VALUES_FOR_EACH_STORED, SPARE_VALUES = 8, 1 << 24
_DAMAGE = (
    SafetensorError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
    ArithmeticError,
    AttributeError,
)


def read_flow(path: Path, restore_codec: RestoreCodec) -> Flow:
    """The flow in a model file, on the CPU and in eval mode."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if "flowzoo" not in metadata:
                raise FlowzooError(f"{path} is a safetensors file, but not a flowzoo model.")
            description = json.loads(metadata["flowzoo"])
            _check_needs(description, path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        with preferring((p["kind"], p["name"], p["package"]) for p in description["plugins"]):
            return _restore(description, tensors, path, restore_codec)
    except FlowzooError:
        raise
    except OSError as error:
        raise FlowzooError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise FlowzooError(_damaged(path, f"{type(error).__name__}: {error}")) from error


def _damaged(path: Path, cause: str) -> str:
    return (
        f"{path} is damaged or is not a flowzoo model ({cause}). Check the path, or copy it again."
    )


def _check_needs(description: dict[str, Any], path: Path) -> None:
    if description["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise FlowzooError(
            f"{path} has format version {description['format_version']}, and this flowzoo reads "
            f"up to version {FORMAT_VERSION}. Upgrade flowzoo."
        )
    for plugin in description["plugins"]:
        if all(entry.name != plugin["name"] for entry in entries(plugin["kind"])):
            remedy = "Install that package"
            if plugin["version"] == UNPACKAGED:
                remedy = "It came from flowzoo.register, so register it again first"
            elif "FLOWZOO_PLUGINS" in os.environ:
                remedy += ", and list it in FLOWZOO_PLUGINS"
            needs = (
                f"{path} needs the {plugin['kind']} '{plugin['name']}' from the package "
                f"{plugin['package']} {plugin['version']}. {remedy}."
            )
            raise FlowzooError(" ".join([needs, *problems()]))


def _restore(
    description: dict[str, Any], tensors: dict[str, Tensor], path: Path, restore_codec: RestoreCodec
) -> Flow:
    if checksum(tensors) != description["crc32"]:
        raise FlowzooError(_damaged(path, "its weights fail their checksum"))
    limit = VALUES_FOR_EACH_STORED * sum(map(torch.numel, tensors.values())) + SPARE_VALUES
    too_large = _damaged(path, "it declares a larger model than it stores")
    check_declared(description["codec"], tensors.values(), limit, too_large)
    with allocation_limit(limit, too_large):
        codec = restore_codec(description["codec"])
    with torch.random.fork_rng([]):
        flow = assemble(check_architecture(description["architecture"]), codec, limit, too_large)
    flow.to({"float32": torch.float32, "float64": torch.float64}[description["dtype"]])
    declared = {name: tensor.shape for name, tensor in flow.state_dict().items()}
    for name in sorted(declared.keys() | tensors.keys()):
        if name not in tensors or declared.get(name) != tensors[name].shape:
            raise FlowzooError(_damaged(path, f"the tensor '{name}' does not fit its architecture"))
    flow.load_state_dict(tensors)
    flow.calibration = Calibration.restore(description.get("outliers", {}))
    return flow
