"""`zoo_weights.json`: a list of pretrained models, whose files lie in `weights/` beside it."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from flowzoo.downloads import is_url
from flowzoo.errors import FlowzooError
from flowzoo.files import replacing
from flowzoo.registry.options import check_options, parameters

MANIFEST, FOLDER = "zoo_weights.json", "weights"
FORMAT_VERSION = 1
MAX_BYTES = 1 << 24
PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


@dataclass
class Weights:
    """One pretrained model.

    Attributes:
        url: where its file is, if not beside the manifest.
        recipe: the name that `flowzoo fit` takes to train it again.
        data: the data set with its options, or None for a model of someone's own file.
        hardware, seconds: of its training.
        test: its figures, measured on the stored file, as in a run's metrics.json.
    """

    name: str
    file: str
    sha256: str
    size: int
    url: str | None = None
    model: str = ""
    recipe: str | None = None
    data: dict[str, Any] | None = None
    credit: str = ""
    parameters: int = 0
    hardware: str = ""
    seconds: float = 0.0
    test: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in (self.name, self.file):
            if not PLAIN_NAME.fullmatch(name):
                raise FlowzooError(
                    f"{name!r} is not a plain name. Use letters, digits, '.', '_' and '-'."
                )
        if not re.fullmatch(r"[0-9a-fA-F]{64}", self.sha256):
            raise FlowzooError(f"The sha256 of '{self.name}' must be 64 hexadecimal digits.")
        if self.url is not None and not is_url(self.url):
            raise FlowzooError(f"The url of '{self.name}' must start with http:// or https://.")
        self.sha256 = self.sha256.lower()


def read_manifest(path: Path, source: object = None) -> list[Weights]:
    """`source` names it in errors. Keys of a later version of flowzoo are passed over."""
    wanted = parameters(Weights, 0)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FlowzooError(f"The limit is {MAX_BYTES >> 20} MiB.")
        content = json.loads(path.read_bytes())
        if content["format_version"] != FORMAT_VERSION:
            raise FlowzooError("It has a later format. Upgrade flowzoo.")
        given = [{k: v for k, v in item.items() if k in wanted} for item in content["models"]]
        for item in given:
            check_options(wanted, item, "entry's")
        found = [Weights(**item) for item in given]
        if len({weights.name for weights in found}) < len(found):
            raise FlowzooError("Two of its entries have one name.")
        return found
    except FlowzooError as error:
        cause = str(error)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{type(error).__name__}: {error}."
    raise FlowzooError(f"Cannot use the manifest {source or path}. {cause}")


def write_manifest(models: list[Weights], path: Path) -> None:
    listed = [asdict(weights) for weights in sorted(models, key=lambda weights: weights.name)]
    text = json.dumps({"format_version": FORMAT_VERSION, "models": listed}, indent=2)
    with replacing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")
