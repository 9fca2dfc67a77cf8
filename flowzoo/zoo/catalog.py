"""From a zoo model's name, a path or a URL to a model file on this machine."""

import json
import os
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flowzoo.downloads import is_url, sha256, shown
from flowzoo.errors import FlowzooError, unknown
from flowzoo.flow.oddness import Calibration
from flowzoo.media import read_model
from flowzoo.registry import ONLY_ONE, entries, problems
from flowzoo.runfolder import model_path
from flowzoo.zoo import cache
from flowzoo.zoo.manifest import (
    FOLDER,
    MANIFEST,
    MAX_BYTES,
    PLAIN_NAME,
    Weights,
    read_manifest,
    write_manifest,
)


@dataclass
class Listed:
    """An entry, the package or mirror that lists it, and where a package would hold its file."""

    weights: Weights
    source: str
    version: str = ""
    installed: Path | None = None

    def local_file(self) -> Path | None:
        """The installed or the cached file, if it has the entry's checksum."""
        checksum = self.weights.sha256
        if self.installed and _has(self.installed, checksum):
            return self.installed
        return cached if _has(cached := cache.checked_path(checksum), checksum) else None

    def file(self) -> Path:
        """The same, downloaded if need be: from the mirror, and else from the entry's own URL."""
        if path := self.local_file():
            return path
        weights, failures = self.weights, []
        mirrored = _mirror() and f"{_mirror()}/{FOLDER}/{weights.file}"
        for url in filter(None, (mirrored, weights.url)):
            try:
                return cache.by_checksum(url, weights.sha256, weights.size)
            except FlowzooError as error:
                failures.append(str(error))
        state = "fails its checksum" if self.installed and self.installed.exists() else "is missing"
        raise FlowzooError(
            " ".join(failures)
            or f"The file of '{weights.name}', {self.installed}, {state}. Install {self.source} "
            "again, or name a mirror in FLOWZOO_ZOO_URL."
        )


def _has(path: Path, checksum: str) -> bool:
    return path.is_file() and sha256(path) == checksum


def _mirror() -> str:
    url = os.environ.get("FLOWZOO_ZOO_URL", "").strip().removesuffix(MANIFEST).rstrip("/")
    if url and (not is_url(url) or "?" in url or "#" in url):
        raise FlowzooError(
            "FLOWZOO_ZOO_URL must start with http:// or https://, and have no ? or #."
        )
    return url


def installed() -> list[Listed]:
    """The models of the installed plugins. A faulty manifest is reported and passed over."""
    found = []
    for entry in entries("manifest"):
        try:
            for weights in read_manifest(entry.value):
                path = entry.value.parent / FOLDER / weights.file
                found.append(Listed(weights, entry.package, entry.version, path))
        except FlowzooError as error:
            warnings.warn(f"{entry.package}: {error}", stacklevel=1)
    return found


def _mirrored() -> tuple[list[Listed], list[str]]:
    """The mirror's models, as of now or else of the last time that it answered; and any failure."""
    if not _mirror():
        return [], []
    url, failures = f"{_mirror()}/{MANIFEST}", []
    try:
        path: Path | None = cache.refresh(
            url, lambda path: read_manifest(path, shown(url)), MAX_BYTES
        )
    except FlowzooError as error:
        path, failures = cache.kept_copy(url), [str(error)]
    return [
        Listed(weights, shown(_mirror())) for weights in read_manifest(path)
    ] if path else [], failures


def catalog() -> tuple[list[Listed], list[str]]:
    """The installed models and then the mirror's others; and why some may be missing."""
    listed, (others, failures) = installed(), _mirrored()
    names = {item.weights.name for item in listed}
    return listed + [i for i in others if i.weights.name not in names], problems() + failures


def find_weights(name: str, again: bool = False) -> Listed:
    """A name from the mirror keeps the entry that it first had, until it is asked for `again`."""
    found = [item for item in installed() if item.weights.name == name]
    if len(found) > 1:
        packages = " and ".join(item.source for item in found)
        raise FlowzooError(f"The zoo model '{name}' is provided by both {packages}. {ONLY_ONE}")
    if found:
        return found[0]
    pin = cache.folder_of(f"{_mirror()}#{name}") / MANIFEST if _mirror() else None
    if pin and not again:
        with suppress(FlowzooError):  # none yet, or a damaged one
            for weights in read_manifest(pin):
                if weights.name == name:
                    return Listed(weights, shown(_mirror()))
    listed, failures = catalog()
    for item in listed:
        if pin and item.weights.name == name:
            item.file()
            write_manifest([item.weights], pin)
            return item
    kinds, names = "zoo model, model file or run folder", [item.weights.name for item in listed]
    raise FlowzooError(" ".join([str(unknown(kinds, shown(name), names)), *failures]))


def from_url(url: str, again: bool = False) -> Path:
    """`#sha256=…` at its end pins the file. Without it, `again` replaces the cached copy."""
    url, _, fragment = url.partition("#")
    if pinned := re.fullmatch(r"sha256=([0-9a-fA-F]{64})", fragment):
        return cache.by_checksum(url, pinned[1].lower())
    if fragment:
        raise FlowzooError("A URL can end in #sha256= and 64 hexadecimal digits, or in no '#'.")

    def check(path: Path) -> None:
        try:
            read_model(path)
        except FlowzooError as error:
            raise FlowzooError(str(error).replace(str(path), shown(url))) from error

    return (None if again else cache.kept_copy(url)) or cache.refresh(url, check)


def is_zoo_name(model: object) -> bool:
    """Whether it is to be looked up in the zoo. A file or folder of that name comes first."""
    plain = isinstance(model, str) and PLAIN_NAME.fullmatch(model)
    return bool(plain and not plain[0].endswith(".safetensors") and not Path(plain[0]).exists())


def locate(model: str | os.PathLike[str]) -> Path:
    """The model file for a zoo name, a run folder, a model file or a URL."""
    if not isinstance(model, str | os.PathLike):
        raise FlowzooError(f"A model is a name, a path or a URL, not a {type(model).__name__}.")
    if is_url(model):
        return from_url(str(model))
    return find_weights(str(model)).file() if is_zoo_name(model) else model_path(model)


def locate_trained(model: str) -> Path | None:
    """As `locate`, or None if `model` names one to build: by a registered name or a YAML file."""
    registered = any(entry.name == model for entry in entries("model"))
    if registered or Path(model).suffix.lower() in (".yaml", ".yml"):
        return None
    if is_zoo_name(model) and all(item.weights.name != model for item in installed()):
        try:
            find_weights(model)
        except FlowzooError:  # then it is reported as an unknown model
            return None
    return locate(model)


def calibration_beside(path: Path) -> Calibration | None:
    """A released name keeps its file, so what outliers need may lie in NAME.outliers.json."""
    if not (beside := path.with_suffix(".outliers.json")).is_file():
        return None
    return Calibration.restore(json.loads(beside.read_text("utf-8")))
