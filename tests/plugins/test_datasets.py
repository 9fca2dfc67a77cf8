import hashlib
import pickle
import struct

import numpy as np
import pytest
import scipy.io
import torch
import torchvision

import flowzoo
from flowzoo.registry import entries, find
from flowzoo.testing.cubature import mass_by_cell
from flowzoo_plugins.datasets.generated import Generated

GENERATED = [entry.name for entry in entries("dataset") if issubclass(entry.value, Generated)]


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("no network in tests")

    monkeypatch.setattr(torchvision.datasets.utils, "_get_redirect_url", refuse)


@pytest.mark.parametrize("name", GENERATED)
def test_generators_repeat_and_follow_their_density(name, tmp_path):
    kind = find("dataset", name).value
    splits = kind().load(tmp_path)
    assert torch.equal(splits.train, kind().load(tmp_path).train)
    assert not torch.equal(splits.val, splits.test)
    if kind().log_prob(splits.train) is None or splits.train.shape[1] > 2:
        return

    def log_prob(x):
        low, high = (1e-9, 1 - 1e-9) if name == "beta1d" else (-1e9, 1e9)
        inside = x.clamp(low, high)
        scores = kind().log_prob(inside.reshape(-1, x.shape[-1])).reshape(x.shape[:-1])
        return scores.masked_fill((inside != x).any(-1), -torch.inf)

    mass, counts = mass_by_cell(log_prob, splits.train, 1)
    assert mass.sum() == pytest.approx(1, abs=5e-3)
    assert ((counts - 1e4 * mass) / (1e4 * mass + 4).sqrt()).abs().max() < 5


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("name", "folder"), [("mnist", "MNIST"), ("fashion-mnist", "FashionMNIST")]
)
def test_idx_files(name, folder, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(12, 28, 28), dtype=np.uint8)
    raw = tmp_path / folder / "raw"
    raw.mkdir(parents=True)
    for split in ("train", "t10k"):
        images = struct.pack(">4i", 2051, *pixels.shape) + pixels.tobytes()
        (raw / f"{split}-images-idx3-ubyte").write_bytes(images)
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 12) + bytes(12))
    splits = find("dataset", name).value().load(tmp_path)
    assert np.array_equal(splits.train[:, 0], pixels[:10])
    assert np.array_equal(splits.val[:, 0], pixels[10:])
    assert len(splits.test) == 12


def test_svhn_mat_files(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3, 20), dtype=np.uint8)
    for split in ("train", "test"):
        path = tmp_path / f"{split}_32x32.mat"
        scipy.io.savemat(path, {"X": pixels, "y": np.arange(20)[:, None] % 10 + 1})
        monkeypatch.setitem(torchvision.datasets.SVHN.split_list, split, ["", path.name, md5(path)])
    splits = find("dataset", "svhn").value().load(tmp_path)
    assert (len(splits.train), len(splits.val)) == (18, 2)
    assert np.array_equal(splits.test, pixels.transpose(3, 2, 0, 1))


def test_cifar_batches(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(10, 3, 32, 32), dtype=np.uint8)
    cifar = torchvision.datasets.CIFAR10
    folder = tmp_path / cifar.base_folder
    folder.mkdir()
    batch, meta = folder / "batch", folder / "batches.meta"
    batch.write_bytes(pickle.dumps({"data": pixels.reshape(10, -1), "labels": [0] * 10}))
    meta.write_bytes(pickle.dumps({"label_names": ["cat"]}))
    for files in ("train_list", "test_list"):
        monkeypatch.setattr(cifar, files, [["batch", md5(batch)]])
    monkeypatch.setitem(cifar.meta, "md5", md5(meta))
    splits = find("dataset", "cifar10").value().load(tmp_path)
    assert np.array_equal(torch.cat([splits.train, splits.val]), pixels)


def test_a_data_set_that_cannot_be_had_names_the_option(tmp_path):
    with pytest.raises(flowzoo.FlowzooError, match=r"data\.root"):
        find("dataset", "mnist").value().load(tmp_path)
