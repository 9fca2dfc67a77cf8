"""Image sets, read by torchvision. The last training images are the validation.

They are not downloaded by it, since it would replace a user's file that has another checksum.
"""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from flowzoo import Dataset, FlowzooError, Splits, download

MAX_BYTES = 256 << 20  # in one download; the largest, SVHN's training images, has 182 MB


def _download(urls: list[str], path: Path, md5: str) -> Path:
    """From the first of the mirrors that has it."""
    for url in urls[:-1]:
        with suppress(FlowzooError):
            return download(url, path, f"md5:{md5}", MAX_BYTES)
    return download(urls[-1], path, f"md5:{md5}", MAX_BYTES)


def _unpack(archive: Path, wanted: list[Path]) -> None:
    """Each of these files appears whole, and nothing else beside the archive changes."""
    from torchvision.datasets.utils import extract_archive

    with tempfile.TemporaryDirectory(prefix=".", dir=archive.parent) as folder:
        extract_archive(archive, folder)
        for path in wanted:
            path.parent.mkdir(exist_ok=True)
            Path(folder, path.relative_to(archive.parent)).replace(path)


class _Torchvision(Dataset):
    images = True
    source: str
    val_share: float
    labels = "targets"

    def _split(self, train: bool) -> dict[str, Any]:
        return {"train": train}

    def _pixels(self, data: Tensor) -> Tensor:
        return data[:, None]

    def _fetch(self, source: Any, root: Path) -> None:
        """Download what `root` lacks of torchvision's class `source`."""
        for name, md5 in source.resources:
            archive = root / self.source / "raw" / name
            if not (unpacked := archive.with_suffix("")).exists():
                urls = [mirror + name for mirror in source.mirrors]
                _unpack(_download(urls, archive, md5), [unpacked])

    def _read(self, root: Path, train: bool) -> tuple[Tensor, Tensor]:
        from torchvision import datasets

        try:
            self._fetch(source := getattr(datasets, self.source), root)
            found = source(root, **self._split(train))
        except (OSError, RuntimeError, ValueError, AssertionError) as error:
            cause = " ".join(str(error).split()).partition(" You can use download=True")[0]
            raise FlowzooError(
                f"Cannot read {self.source} under {root} or download it ({cause}). "
                "Set data.root=DIR to a folder that holds it in torchvision's layout."
            ) from error
        labels = torch.as_tensor(getattr(found, self.labels))
        return self._pixels(torch.as_tensor(found.data)).contiguous(), labels

    def load(self, root: Path) -> Splits:
        (train, labels), (test, tested) = self._read(root, True), self._read(root, False)
        kept = len(train) - max(1, round(len(train) * self.val_share))
        classes = {"train": labels[:kept], "val": labels[kept:], "test": tested}
        return Splits(train[:kept], train[kept:], test, labels=classes)


class MNIST(_Torchvision):
    """Handwritten digits (LeCun, Cortes and Burges), split 50,000 / 10,000 / 10,000."""

    source, val_share = "MNIST", 1 / 6
    credit = "MNIST: LeCun, Cortes and Burges"


class FashionMNIST(_Torchvision):
    """Clothes (Xiao, Rasul and Vollgraf 2017), split 50,000 / 10,000 / 10,000."""

    source, val_share = "FashionMNIST", 1 / 6
    credit = "Fashion-MNIST: Xiao, Rasul and Vollgraf 2017 (MIT licence)"


class CIFAR10(_Torchvision):
    """Small photographs (Krizhevsky 2009), split 45,000 / 5,000 / 10,000."""

    source, val_share = "CIFAR10", 0.1
    credit = "CIFAR-10: Krizhevsky 2009"

    def _fetch(self, source: Any, root: Path) -> None:
        names = [name for name, _ in source.train_list + source.test_list]
        paths = [root / source.base_folder / name for name in (*names, source.meta["filename"])]
        if missing := [path for path in dict.fromkeys(paths) if not path.exists()]:
            _unpack(_download([source.url], root / source.filename, source.tgz_md5), missing)

    def _pixels(self, data: Tensor) -> Tensor:
        return data.permute(0, 3, 1, 2)


class SVHN(_Torchvision):
    """House numbers (Netzer et al. 2011), without the extra images; a tenth for validation."""

    source, val_share, labels = "SVHN", 0.1, "labels"
    credit = "SVHN: Netzer et al. 2011"

    def _fetch(self, source: Any, root: Path) -> None:
        for url, name, md5 in (source.split_list[split] for split in ("train", "test")):
            _download([url], root / name, md5)

    def _split(self, train: bool) -> dict[str, Any]:
        return {"split": "train" if train else "test"}

    def _pixels(self, data: Tensor) -> Tensor:
        return data
