"""The five tables of Papamakarios, Pavlakou and Murray (2017), prepared as in that paper."""

import io
import tarfile
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from flowzoo import Dataset, FlowzooError, Splits, download
from flowzoo_plugins.datasets.old_frames import read_columns

URL = "https://zenodo.org/records/1161203/files/data.tar.gz"
CHECKSUM = "md5:9b9c9b0375315ad270eba4ce80c093ab"
MAX_BYTES = 1 << 30

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]


class MAFTable(Dataset):
    """POWER, GAS, HEPMASS, MINIBOONE or BSDS300, with the splits and units of the MAF paper.

    Args:
        table: which of the five, in lower case.
    """

    credit = "Papamakarios, Pavlakou and Murray 2017, from UCI and BSDS300 (Martin et al. 2001)"

    def __init__(
        self, table: Literal["power", "gas", "hepmass", "miniboone", "bsds300"] = "power"
    ) -> None:
        self.table = table

    def load(self, root: Path) -> Splits:
        # Members are read straight from the archive, which is checked each time.
        with tarfile.open(
            download(URL, root / "maf" / "data.tar.gz", CHECKSUM, MAX_BYTES)
        ) as archive:
            parts = READERS[self.table](archive)
        train, val, test = (torch.from_numpy(np.asarray(part, np.float32)) for part in parts)
        return Splits(train, val, test)


def _member(archive: tarfile.TarFile, name: str) -> io.BytesIO:
    for member in archive:
        if member.name.endswith(f"data/{name}") and (file := archive.extractfile(member)):
            return io.BytesIO(file.read())
    raise FlowzooError(f"{archive.name!s} holds no data/{name}.")


def _last_tenth(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, [len(rows) - len(rows) // 10])


def _split(rows: np.ndarray) -> Parts:
    rest, test = _last_tenth(rows)
    train, val = _last_tenth(rest)
    return train, val, test


def _standardized(parts: Parts, by: np.ndarray, ddof: int = 0) -> Parts:
    mean, std = by.mean(0), by.std(0, ddof=ddof)
    train, val, test = ((part - mean) / std for part in parts)
    return train, val, test


def _by_seen_rows(parts: Parts, ddof: int = 0) -> Parts:
    return _standardized(parts, np.concatenate(parts[:2]), ddof)


def _power(archive: tarfile.TarFile) -> Parts:
    """Shuffled, without two columns, and with uniform noise of each column's rounding."""
    random = np.random.RandomState(42)
    rows = random.permutation(np.load(_member(archive, "power/data.npy")))[:, [0, 2, 4, 5, 6, 7]]
    rows = rows.astype(float)
    for columns, step in (([1], 0.01), ([0], 0.001), ([2, 3, 4], 1.0)):
        rows[:, columns] += step * random.rand(len(rows), len(columns))
    return _by_seen_rows(_split(rows))


def _gas(archive: tarfile.TarFile) -> Parts:
    """The sensors, but for those that a later one follows with a correlation above 0.98."""
    columns = read_columns(_member(archive, "gas/ethylene_CO.pickle"))
    sensors = [values for name, values in columns.items() if name not in ("Time", "Meth", "Eth")]
    rows = np.stack(sensors, 1, dtype=float)
    rows = rows[:, ~np.triu(np.corrcoef(rows.T) > 0.98, 1).any(1)]
    return _standardized(_split(rows), rows, ddof=1)


def _hepmass(archive: tarfile.TarFile) -> Parts:
    """The signal events, without the features whose lowest value occurs over five times."""
    import pandas as pd

    seen, test = (
        pd.read_csv(_member(archive, f"hepmass/1000_{split}.csv"), index_col=False).to_numpy(float)
        for split in ("train", "test")
    )
    # The test file names one column too many.
    seen, test = (rows[rows[:, 0] == 1, 1 : seen.shape[1]] for rows in (seen, test))
    kept = (seen == seen.min(0)).sum(0) <= 5
    train, val = _last_tenth(seen[:, kept])
    return _by_seen_rows((train, val, test[:, kept]), ddof=1)


def _miniboone(archive: tarfile.TarFile) -> Parts:
    return _by_seen_rows(_split(np.load(_member(archive, "miniboone/data.npy"))))


def _bsds300(archive: tarfile.TarFile) -> Parts:
    import h5py

    with h5py.File(_member(archive, "BSDS300/BSDS300.hdf5")) as file:
        return file["train"][:], file["validation"][:], file["test"][:]


READERS = {
    "power": _power,
    "gas": _gas,
    "hepmass": _hepmass,
    "miniboone": _miniboone,
    "bsds300": _bsds300,
}
