"""Peak memory of the commands on a long table.

python benchmarks/memory.py [ROWS_OR_CSV] [KEY=VALUE ...]      default: 10,000,000 rows of 20
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from flowzoo.tables.files import write_table

COLUMNS = 20


def generate(path, rows):
    rng = np.random.default_rng(0)
    mix = rng.normal(size=(COLUMNS, COLUMNS))
    sizes = (min(100_000, rows - start) for start in range(0, rows, 100_000))
    chunks = ((rng.normal(size=(size, COLUMNS)) @ mix).round(5) for size in sizes)
    write_table((pd.DataFrame(chunk).add_prefix("c") for chunk in chunks), path)


def measure(*words):
    start = time.perf_counter()
    command = [sys.executable, "-m", "flowzoo", *map(str, words)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    shown = " ".join(word.name if isinstance(word, Path) else str(word) for word in words)
    print(
        f"| `{shown}` | {usage.ru_maxrss * 1024 / 1e9:.2f} GB "
        f"| {time.perf_counter() - start:.0f} s |",
        flush=True,
    )


if __name__ == "__main__":
    source, *overrides = sys.argv[1:] or ["10000000"]
    with tempfile.TemporaryDirectory() as scratch:
        table, run = (
            Path(scratch, "long.csv") if source.isdecimal() else Path(source),
            Path(scratch, "run"),
        )
        if source.isdecimal():
            generate(table, int(source))
        print("| Command | Peak memory | Time |\n|---|---|---|")
        measure("fit", table, "--out", run, *overrides)
        for rows in (200_000, 2_000_000):
            samples = Path(scratch, f"{rows}.csv")
            measure("sample", run, "-n", rows, "-o", samples)
            measure("score", run, samples, "-o", Path(scratch, "scores.csv"))
