"""The MAGIC gamma telescope's table."""

from pathlib import Path

import numpy as np
import torch

from flowzoo import Dataset, Splits, download

URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/magic/magic04.data"
CHECKSUM = "sha256:e9314b7ebd4b4b59a3b3d65f7316663963777b16a46786877651dbbaa640b36a"
MAX_BYTES = 2 << 20
COLUMNS = "fLength fWidth fSize fConc fConc1 fAsym fM3Long fM3Trans fAlpha fDist"


class Magic(Dataset):
    """Ten measures of gamma telescope events, without repeats, split 8 : 1 : 1."""

    credit = "MAGIC gamma telescope: Bock et al. 2004, UCI Machine Learning Repository"

    def load(self, root: Path) -> Splits:
        path = download(URL, root / "magic04.data", CHECKSUM, MAX_BYTES)
        rows = np.loadtxt(path, delimiter=",", usecols=range(10))
        _, first_occurrences = np.unique(rows, axis=0, return_index=True)
        rows = rows[np.sort(first_occurrences)]
        shuffled = torch.from_numpy(np.random.default_rng(0).permutation(rows))
        tenth = len(rows) // 10
        test, val, train = shuffled.tensor_split([tenth, 2 * tenth])
        return Splits(train, val, test, COLUMNS.split())
