"""The MAF tables, from a small archive of the real one's structure."""

import hashlib
import io
import pickle
import shutil
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import flowzoo
from flowzoo_plugins.datasets import maf, magic, old_frames

# Written by `to_pickle` of pandas 0.20.3 on Python 2.7: 50 rows of Time, Meth, Eth and 16 sensors,
# of which the last 8 follow the first 8.
PYTHON_2_FRAME = Path(__file__).with_name("python2_frame.pickle")


def write_tables(root):
    rng = np.random.default_rng(0)
    for name in ("power", "gas", "hepmass", "miniboone", "BSDS300"):
        (root / name).mkdir(parents=True)
    np.save(root / "power/data.npy", rng.integers(9, size=(200, 8)).astype(float))
    np.save(root / "miniboone/data.npy", rng.normal(5, 3, (200, 43)))
    shutil.copy(PYTHON_2_FRAME, root / "gas/ethylene_CO.pickle")
    for split, extra in {"train": "", "test": ",mass"}.items():
        rows = rng.normal(size=(200, 28))
        rows[:, 0], rows[:, 1:7] = np.arange(200) % 2, rows[:, 1:7] > 0
        header = ",".join(["label", *(f"f{i}" for i in range(27))]) + extra
        np.savetxt(root / f"hepmass/1000_{split}.csv", rows, delimiter=",", header=header)
    with h5py.File(root / "BSDS300/BSDS300.hdf5", "w") as file:
        for split, count in {"train": 90, "validation": 20, "test": 30}.items():
            file[split] = rng.normal(0, 0.1, (count, 63))


@pytest.fixture
def archive(server, tmp_path, monkeypatch):
    write_tables(tmp_path / "source")
    with tarfile.open(path := server.folder / "data.tar.gz", "w:gz") as file:
        file.add(tmp_path / "source", "data")
    monkeypatch.setattr(maf, "URL", f"{server.url}/data.tar.gz")
    monkeypatch.setattr(maf, "CHECKSUM", f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}")
    return path


SHAPES = {
    "power": (6, [162, 18, 20]),
    "gas": (8, [41, 4, 5]),
    "hepmass": (21, [90, 10, 100]),
    "miniboone": (43, [162, 18, 20]),
    "bsds300": (63, [90, 20, 30]),
}


def test_each_table_has_its_published_columns(archive, server, tmp_path):
    for table, (columns, counts) in SHAPES.items():
        splits = maf.MAFTable(table).load(tmp_path / "root")
        shapes = [tuple(part.shape) for part in (splits.train, splits.val, splits.test)]
        assert shapes == [(count, columns) for count in counts]
        assert splits.train.std(0).mean() == pytest.approx(0.1 if table == "bsds300" else 1, 0.1)
    assert len(server.requests) == 1


def test_a_recipe(archive, cli):
    status, out, _ = cli("fit", "unf-power", "data.root=root", "trainer.max_steps=2")
    assert (status, "Test" in out) == (0, True)


def test_a_frame_from_python_2():
    with PYTHON_2_FRAME.open("rb") as file:
        columns = old_frames.read_columns(file)
    assert list(columns) == ["Time", "Meth", "Eth", *(f"s{i}" for i in range(16))]
    assert columns["Time"].tolist() == [i / 100 for i in range(50)]
    with pytest.raises(pickle.UnpicklingError, match="no part of a DataFrame"):
        old_frames.read_columns(io.BytesIO(pickle.dumps(Path())))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung").absolute(),)


def test_no_pickle_is_read_from_a_wrong_archive(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("source/gas/ethylene_CO.pickle").write_bytes(pickle.dumps(Trap()))
    Path("root/maf").mkdir(parents=True)
    for path in (archive, "root/maf/data.tar.gz"):
        with tarfile.open(path, "w:gz") as file:
            file.add("source", "data")
    with pytest.raises(flowzoo.FlowzooError, match="checksum"):
        maf.MAFTable("gas").load(Path("root"))
    assert not Path("sprung").exists()


def test_magic_has_no_row_in_two_splits(server, tmp_path, monkeypatch):
    lines = "".join(",".join([str(i % 50)] * 10) + ",g\n" for i in range(70))
    (server.folder / "magic04.data").write_text(lines)
    monkeypatch.setattr(magic, "URL", f"{server.url}/magic04.data")
    monkeypatch.setattr(magic, "CHECKSUM", hashlib.sha256(lines.encode()).hexdigest())
    splits = magic.Magic().load(tmp_path)
    parts = [part[:, 0].tolist() for part in (splits.train, splits.val, splits.test)]
    assert [len(part) for part in parts] == [40, 5, 5]
    assert {value for part in parts for value in part} == set(range(50))
