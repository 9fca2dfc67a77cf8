"""The model file: one safetensors file whose metadata describes the whole model in JSON."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from flowzoo.errors import FlowzooError
from flowzoo.files import replacing
from flowzoo.flow.assembly import assemble, check_architecture
from flowzoo.flow.budget import allocation_limit
from flowzoo.flow.codecs import restore_codec
from flowzoo.flow.flow import Flow
from flowzoo.registry import UNPACKAGED, entries, find, names_in, preferring, problems

FORMAT_VERSION = 1
NAME_IN_RUN = "model.safetensors"


def model_path(model: str | os.PathLike[str]) -> Path:
    """The model file that a path stands for: itself, or the one in a run folder."""
    path = Path(model).expanduser()
    if path.is_dir():
        if not (path / NAME_IN_RUN).exists():
            raise FlowzooError(f"{model} holds no {NAME_IN_RUN}, so it is not a finished run.")
        return path / NAME_IN_RUN
    if not path.exists():
        raise FlowzooError(f"There is no model file or run folder {model}. Check the path.")
    return path


def _checksum(tensors: dict[str, Tensor]) -> int:
    crc = 0
    for name in sorted(tensors):
        if tensors[name].numel():
            crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return crc


def write_model(flow: Flow, path: Path, half: bool = False) -> None:
    """With `half`, the matrices of linear and convolutional layers are stored in float16."""
    if flow.architecture is None:
        raise FlowzooError("Only a flow from flowzoo.build, fit or load can be saved.")
    used = set(names_in("prior", flow.architecture["prior"]))
    for layer in flow.architecture["layers"]:
        used.update(names_in("layer", layer))
    tensors = {name: value.cpu().contiguous() for name, value in flow.state_dict().items()}
    for name, part in flow.named_modules() if half else ():
        if isinstance(part, nn.Linear | nn.Conv2d) and part.weight.abs().max() < 6e4:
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
        "crc32": _checksum(tensors),
    }
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, {"flowzoo": json.dumps(description)}))


def read_model(path: Path) -> Flow:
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
            return _restore(description, tensors, path)
    except FlowzooError:
        raise
    except OSError as error:
        raise FlowzooError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise FlowzooError(_damaged(path, f"{type(error).__name__}: {error}")) from error


def _damaged(path: Path, cause: str) -> str:
    return (
        f"{path} is damaged or is not a flowzoo model ({cause}). Check the path, or copy it again."
    )


def _check_needs(description: dict[str, Any], path: Path) -> None:
    if description["format_version"] != FORMAT_VERSION:
        raise FlowzooError(
            f"{path} has format version {description['format_version']}, and this flowzoo reads "
            f"version {FORMAT_VERSION}. Upgrade flowzoo."
        )
    for plugin in description["plugins"]:
        if all(entry.name != plugin["name"] for entry in entries(plugin["kind"])):
            remedy = (
                "Install that package"
                + ", and list it in FLOWZOO_PLUGINS" * ("FLOWZOO_PLUGINS" in os.environ)
                if plugin["version"] != UNPACKAGED
                else "It came from flowzoo.register, so register it again first"
            )
            needs = (
                f"{path} needs the {plugin['kind']} '{plugin['name']}' from the package "
                f"{plugin['package']} {plugin['version']}. {remedy}."
            )
            raise FlowzooError(" ".join([needs, *problems()]))


def _restore(description: dict[str, Any], tensors: dict[str, Tensor], path: Path) -> Flow:
    if _checksum(tensors) != description["crc32"]:
        raise FlowzooError(_damaged(path, "its weights fail their checksum"))
    # Room for what constructors make besides the stored tensors, such as masks.
    limit = 8 * sum(tensor.numel() for tensor in tensors.values()) + (1 << 24)
    too_large = _damaged(path, "it declares a larger model than it stores")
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
    return flow
