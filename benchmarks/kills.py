"""Kill runs at random moments, resume them, and compare with a run that was left alone.

python benchmarks/kills.py [KILLS] [PROCESSES ...]        default: 20 kills, on 1 and on 2
"""

import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

# The command line, with checkpoints so frequent that kills land in mid-epoch and in mid-write.
# It draws no report, which would take longer than the training.
PROGRAM = """
import flowzoo.cli, flowzoo.runs.checkpoints as checkpoints
checkpoints.SECONDS_BETWEEN_CHECKPOINTS = checkpoints.SECONDS_BETWEEN_VOTES = 0.03
import flowzoo.runs.results as results
write = results.write_results
results.write_results = lambda *arguments: write(*arguments[:-1], pictures=False)
flowzoo.cli.main()
"""
CHECKPOINT = "checkpoints/last.ckpt"
SIGNALS = (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


def prepare(folder):
    """A table with a category and empty cells, so that the run uses noise."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = np.where(rng.random(3000) < 0.1, np.nan, np.sin(2 * x) + 0.3 * rng.normal(size=3000))
    table = pd.DataFrame({"x": x, "y": y, "side": np.where(x > 0, "right", "left")})
    table.to_csv(folder / "rows.csv", index=False)
    (folder / "fit.py").write_text(PROGRAM)


def launch(folder, out, processes, epochs):
    words = ["--resume", "--out", out]
    if not (folder / out / "config.yaml").exists():
        words += ["rows.csv", "model.width=16", "optim.patience=null"]
        words += ["model.depth=2" if processes > 1 else "model.question_width=8"]  # unf, any-order
        words += [f"trainer.max_epochs={epochs}", f"trainer.devices={processes}"]
        words += ["trainer.accelerator=cpu", "wandb.mode=disabled"]
    return subprocess.Popen(
        [sys.executable, "fit.py", "fit", *words],
        cwd=folder,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_for(run, text):
    """What the run printed up to the first line with `text`, or to its end."""
    seen = ""
    while text not in seen and (line := run.stderr.readline()):
        seen += line
    return seen


def trial(folder, kills, processes, epochs, seed=0):
    """Kills a run until it ends, starting others until there were `kills`.

    Yields each kill's signal, and the step resumed from (None if that run was killed first).
    """
    chance, whole = random.Random(seed), f"whole-{processes}"
    run = launch(folder, whole, processes, epochs)
    printed = run.communicate()[1]
    assert run.returncode == 0, printed
    training = pd.read_csv(folder / whole / "history.csv").seconds
    # At most half of the training, or with few kills most runs would end before theirs.
    window = (training.iloc[-1] - training.iloc[0]) * min(2 / kills, 0.5)
    done, attempt, last = 0, 0, None
    while done < kills:
        out = f"killed-{processes}-{(attempt := attempt + 1)}"
        while not (folder / out / "metrics.json").exists():
            run, number = launch(folder, out, processes, epochs), SIGNALS[done % len(SIGNALS)]
            # Most kills fall in training or just after it, and every fifth in the start-up.
            early = done % 5 == 4
            printed = wait_for(run, "Column" if early else "Training")
            while not done and run.poll() is None and not (folder / out / CHECKPOINT).exists():
                time.sleep(0.01)  # so that even the shortest trial resumes from a checkpoint
            if done < kills:
                time.sleep(chance.uniform(0, 1 if early else window))
                # Ctrl-C reaches every process. The others reach the first alone.
                (os.killpg if number == signal.SIGINT else os.kill)(run.pid, number)
            printed += run.communicate(timeout=120)[1]  # returns once every rank has ended
            if last:
                resumed = re.search(r"Resuming from step (\d+)", printed)
                yield last.name, int(resumed[1]) if resumed else None
            last = None if (folder / out / "metrics.json").exists() else number
            if last:
                expected = -number if number == signal.SIGKILL else 128 + number
                assert (done < kills, run.returncode) == (True, expected), printed
                done += 1
        ours, theirs = (folder / name / "model.safetensors" for name in (out, whole))
        assert ours.read_bytes() == theirs.read_bytes(), f"{out} has other weights"
        curves = (pd.read_csv(folder / name / "history.csv").val_log_prob for name in (out, whole))
        pd.testing.assert_series_equal(*curves, check_exact=True)


if __name__ == "__main__":
    kills, *counts = [int(word) for word in sys.argv[1:]] or [20]
    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch))
        for processes in counts or (1, 2):
            events = list(trial(Path(scratch), kills, processes, epochs=40))
            print(
                f"{processes} processes: the same weights, bit for bit, after {len(events)} kills"
            )
            print(
                "  " + ", ".join(f"{name} to step {step}" for name, step in events),
                flush=True,
            )
