"""Image sets, read and downloaded by torchvision. The last training images are the validation."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from flowzoo import Dataset, FlowzooError, Splits


class _Torchvision(Dataset):
    images = True
    source: str
    val_share: float
    labels = "targets"

    def _split(self, train: bool) -> dict[str, Any]:
        return {"train": train}

    def _pixels(self, data: Tensor) -> Tensor:
        return data[:, None]

    def _read(self, root: Path, train: bool) -> tuple[Tensor, Tensor]:
        from torchvision import datasets

        try:
            with redirect_stdout(sys.stderr):
                found = getattr(datasets, self.source)(root, download=True, **self._split(train))
        except (OSError, RuntimeError, ValueError, AssertionError) as error:
            cause = " ".join(str(error).split())[:200]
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

    def _pixels(self, data: Tensor) -> Tensor:
        return data.permute(0, 3, 1, 2)


class SVHN(_Torchvision):
    """House numbers (Netzer et al. 2011), without the extra images; a tenth for validation."""

    source, val_share, labels = "SVHN", 0.1, "labels"
    credit = "SVHN: Netzer et al. 2011"

    def _split(self, train: bool) -> dict[str, Any]:
        return {"split": "train" if train else "test"}

    def _pixels(self, data: Tensor) -> Tensor:
        return data
