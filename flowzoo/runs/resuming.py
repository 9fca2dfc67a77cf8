"""Starting a run in its folder, or checking that it is the one that the folder holds."""

import secrets
from pathlib import Path
from typing import Any

from flowzoo import runfolder
from flowzoo.config.models import unrolled
from flowzoo.config.settings import RunConfig
from flowzoo.config.yamlio import read_yaml, resolve, to_yaml
from flowzoo.data.dataset import RunData
from flowzoo.errors import FlowzooError
from flowzoo.media import fingerprint

# A resumed run may change where it runs and where its files lie, but nothing that it computes.
MAY_CHANGE = {
    "trainer": ("accelerator", "devices", "num_nodes", "strategy"),
    "optim": ("compile",),
    "data": ("path", "val", "test", "root"),
}


def start(folder: Path, config: RunConfig, data: RunData) -> str:
    """Write what identifies the run, and return its id."""
    runfolder.check_free(folder)
    identity = {
        "format_version": runfolder.FORMAT_VERSION,
        "id": secrets.token_hex(6),
        "data_crc": fingerprint(data),
        # So that resuming does not depend on how a later release infers columns.
        "codec": data.codec.describe(),
        "left_out": data.left_out,
    }
    runfolder.write_text(folder / runfolder.IDENTITY, runfolder.as_json(identity))
    runfolder.write_text(folder / runfolder.CONFIG, to_yaml(config.tree()))
    return str(identity["id"])


def check_same_run(folder: Path, config: RunConfig, data: RunData) -> str:
    """The id of the folder's run, if it has this config and these data."""
    identity = runfolder.identity(folder)
    remedy = "Start a new run with another --out."
    if identity["data_crc"] != fingerprint(data):
        raise FlowzooError(
            f"Cannot resume {folder}: its data or their split have changed. {remedy}"
        )
    before, now = _decisive(resolve(read_yaml(folder / runfolder.CONFIG))), _decisive(config.tree())
    for key in sorted(before | now, key=lambda key: key == "model.layers"):
        # A setting that is newer than the run has a default that changes nothing.
        newer = key not in before and not key.startswith("trainer.")
        if before.get(key) != now.get(key) and not newer:
            change = "" if key == "model.layers" else f" from {before.get(key)} to {now.get(key)}"
            raise FlowzooError(f"Cannot resume {folder}: {key} has changed{change}. {remedy}")
    return str(identity["id"])


def _decisive(tree: dict[str, Any]) -> dict[str, Any]:
    flat = {"seed": tree.get("seed"), "metrics": tree.get("metrics")}
    for section in ("model", "data", "optim", "trainer"):
        kept = (key for key in tree.get(section, {}) if key not in MAY_CHANGE.get(section, ()))
        flat |= {f"{section}.{key}": tree[section][key] for key in kept}
    return flat | {"model.layers": unrolled(flat.get("model.layers"))}
