"""What a download may take, and what it may touch."""

import gzip
import hashlib
import json
import os
import shutil
import struct
import tarfile
from pathlib import Path

import pytest
import torchvision

import flowzoo
from flowzoo import downloads
from flowzoo.registry import find


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.fixture
def fetch(server, tmp_path):
    (server.folder / "file").write_bytes(b"theirs")
    checksum = f"md5:{md5(server.folder / 'file')}"
    return lambda name="file": flowzoo.download(f"{server.url}/{name}", tmp_path / "file", checksum)


def test_a_download_stops_at_its_declared_size(mirror):
    manifest = json.loads((mirror.folder / "zoo_weights.json").read_text())
    manifest["models"][0]["size"] = 1000
    (mirror.folder / "zoo_weights.json").write_text(json.dumps(manifest))
    with pytest.raises(flowzoo.FlowzooError, match="more than the 1,000 bytes"):
        flowzoo.load("tiny")
    (mirror.folder / "zoo_weights.json").write_bytes(bytes(17 << 20))
    shutil.rmtree(os.environ["FLOWZOO_CACHE"])
    with pytest.raises(flowzoo.FlowzooError, match="more than the 16,777,216 bytes"):
        flowzoo.load("tiny")
    assert not any(map(Path.is_file, Path(os.environ["FLOWZOO_CACHE"]).rglob("*")))


def test_a_users_file_is_not_replaced(fetch, server, tmp_path):
    (tmp_path / "file").write_bytes(b"mine")
    with pytest.raises(flowzoo.FlowzooError, match="Move it away"):
        fetch()
    assert ((tmp_path / "file").read_bytes(), server.requests) == (b"mine", [])


def test_the_mode_follows_the_umask(fetch):
    before = os.umask(0o027)
    try:
        assert fetch().stat().st_mode & 0o777 == 0o640
    finally:
        os.umask(before)


def test_only_a_fault_that_may_pass_is_tried_again(fetch, server, monkeypatch):
    faults, server.fault = iter(["down", None]), "cut"
    sleep = lambda _: setattr(server, "fault", next(faults))  # noqa: E731
    monkeypatch.setattr(downloads, "time", type("Clock", (), {"sleep": staticmethod(sleep)}))
    assert (fetch().read_bytes(), len(server.requests)) == (b"theirs", 3)
    fetch().unlink()
    with pytest.raises(flowzoo.FlowzooError, match="404"):
        fetch("none")
    assert len(server.requests) == 4


def test_mnist_is_completed_around_a_users_file(server, tmp_path, monkeypatch):
    def images(level):
        return struct.pack(">4i", 2051, 6, 28, 28) + bytes([level]) * 6 * 784

    files = {"images-idx3": images(1), "labels-idx1": struct.pack(">2i", 2049, 6) + bytes(6)}
    for split in ("train", "t10k"):
        for name, content in files.items():
            (server.folder / f"{split}-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    source = torchvision.datasets.MNIST
    monkeypatch.setattr(source, "mirrors", [f"{server.url}/none/", f"{server.url}/"])
    monkeypatch.setattr(source, "resources", [(p.name, md5(p)) for p in server.folder.iterdir()])
    (tmp_path / "MNIST/raw").mkdir(parents=True)
    (tmp_path / "MNIST/raw/train-images-idx3-ubyte").write_bytes(images(9))
    splits = find("dataset", "mnist").value().load(tmp_path)
    assert (splits.train.unique().item(), splits.test.unique().item()) == (9, 1)


@pytest.mark.parametrize(
    ("name", "file"), [("svhn", "train_32x32.mat"), ("cifar10", "cifar-10-batches-py/test_batch")]
)
def test_an_image_set_leaves_a_users_file(server, tmp_path, monkeypatch, name, file):
    cifar = torchvision.datasets.CIFAR10
    with tarfile.open(archive := server.folder / "cifar.tar.gz", "w:gz") as packed:
        for member, _ in (*cifar.train_list, *cifar.test_list, ("batches.meta", "")):
            packed.addfile(tarfile.TarInfo(f"{cifar.base_folder}/{member}"))
    monkeypatch.setattr(cifar, "url", f"{server.url}/cifar.tar.gz")
    monkeypatch.setattr(cifar, "tgz_md5", md5(archive))
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_bytes(b"mine")
    with pytest.raises(flowzoo.FlowzooError, match=r"another checksum|corrupted"):
        find("dataset", name).value().load(tmp_path)
    assert (tmp_path / file).read_bytes() == b"mine"
    assert (tmp_path / cifar.base_folder / "data_batch_5").exists() == (name == "cifar10")
