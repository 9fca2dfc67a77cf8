"""W&B, with the real client and a stand-in for its server on loopback."""

import gzip
import json
import os
import subprocess
import sys
from contextlib import chdir
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest

from flowzoo.api import configure
from flowzoo.config.studies import read_study
from flowzoo.runs.tracking import Tracker, process_restored


class Wandb(BaseHTTPRequestHandler):
    """Answers just enough for a sync, and keeps each request's body under its path."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        self.server.received.setdefault(self.path, []).append(body)  # in several threads at once
        asked = (json.loads(body).get("variables") or {}) if self.path == "/graphql" else {}
        files = [
            {"name": name, "uploadUrl": f"{self.server.url}/{name}"}
            for name in asked.get("files", ())
        ]
        bucket = {"id": "1", "name": "run", "project": {"name": "p", "entity": {"name": "me"}}}
        data = {"viewer": {"id": "1", "entity": "me"}, "upsertBucket": {"bucket": bucket}}
        data["createRunFiles"] = {"runID": "1", "uploadHeaders": [], "files": files}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())

    do_PUT = do_POST

    def log_message(self, *args):
        pass


def synced(record):
    """What `wandb sync` sends."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Wandb) as server:
        server.url, server.received = f"http://127.0.0.1:{server.server_port}", {}
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        variables = {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": "0" * 40}
        variables |= {"WANDB_ERROR_REPORTING": "false", "HOME": str(Path.cwd())}
        done = subprocess.run(
            [sys.executable, "-m", "wandb", "sync", record],
            env={k: v for k, v in os.environ.items() if "WANDB" not in k}
            | variables
            | {"no_proxy": "127.0.0.1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
        server.shutdown()
    assert done.returncode == 0, done.stderr
    return {path: b"".join(bodies) for path, bodies in server.received.items()}


@pytest.fixture
def after_a_run_elsewhere(tmp_path_factory, monkeypatch):
    """W&B's service outlives a run, and keeps the working folder in which it started."""
    monkeypatch.delenv("WANDB_MODE")
    with chdir(tmp_path_factory.mktemp("elsewhere")), process_restored():
        plan = configure("moons", "maf", {})
        Tracker(plan.config, plan.overrides, Path(), "earlier").finish(None)


@pytest.mark.usefixtures("after_a_run_elsewhere")
def test_the_offline_record_syncs_from_a_moved_folder_without_rows_or_paths(cli, monkeypatch):
    from PIL import Image

    monkeypatch.setenv("WANDB_PROJECT", "from-a-variable")
    np.save("rows.npy", np.random.default_rng(0).normal(size=(300, 3)))
    status, out, err = cli("fit", "rows.npy", "trainer.max_epochs=3", "--out", "run")
    assert (status, "Warning" in err) == (0, False), err
    (record,) = Path("run").glob("wandb/offline-run-*")
    assert f"wandb sync {record}" in out

    (record,) = Path("run").rename("moved").glob("wandb/offline-run-*")
    for file in filter(Path.is_file, record.parent.rglob("*")):
        for folder in (Path.cwd(), Path.home() / ".cache", sys.prefix):
            assert os.fsencode(folder) not in file.read_bytes(), file
    sent = synced(record)
    assert sent["/model.safetensors"] == Path("moved/model.safetensors").read_bytes()
    everything = b"".join(sent.values()).decode("latin-1")
    curve = [str(value)[:6] for value in pd.read_csv("moved/history.csv").val_log_prob]
    for word in ("from-a-variable", "muon_lr", "rows.npy", "rows_per_second", *curve):
        assert word in everything
    assert str(Path.cwd()) not in everything

    (picture,) = record.rglob("*.png")
    for path, has_data in ((picture, False), ("moved/samples.png", True)):
        red, _, blue = np.asarray(Image.open(path).convert("RGB"), int).transpose(2, 0, 1)
        assert ((blue > red + 20).any(), (red > blue + 20).any()) == (has_data, True)


@pytest.fixture
def started(tmp_path, monkeypatch):
    """What `wandb.init` is given for a recipe's `wandb` section, overrides and variables."""
    monkeypatch.setitem(sys.modules, "wandb", wandb := MagicMock())
    monkeypatch.delenv("WANDB_MODE")

    def start(section, overrides, **variables):
        (tmp_path / "sent.yaml").write_text(f"data: {{dataset: moons}}\nwandb: {{{section}}}")
        plan = configure(tmp_path / "sent.yaml", "maf", overrides)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with process_restored():
            Tracker(plan.config, plan.overrides, tmp_path / "run", "id")
        return wandb.init.call_args.kwargs if wandb.init.called else {"mode": "disabled"}

    return start


@pytest.mark.parametrize(
    ("file", "variable", "override", "mode"),
    [
        ("online", "disabled", None, "disabled"),
        ("offline", "disabled", None, "disabled"),
        ("online", "offline", None, "offline"),
        ("disabled", "online", None, "disabled"),
        ("null", "online", None, "online"),
        ("disabled", "disabled", "online", "online"),
    ],
)
def test_a_file_can_only_make_a_run_more_private(started, file, variable, override, mode):
    overrides = {"wandb.mode": override} if override else {}
    assert started(f"mode: {file}", overrides, WANDB_MODE=variable)["mode"] == mode


def test_a_file_alone_does_not_go_online(started, tmp_path):
    with pytest.warns(UserWarning, match="wandb.mode=online"):
        assert started("mode: online", {})["mode"] == "offline"
    path = tmp_path / "study.yaml"
    path.write_text("source: moons\nset: {wandb: {mode: online}}\ngrid: {wandb.mode: [online]}")
    assert read_study(str(path)).cells({})[0].overrides == {"seed": 0}


def test_names_come_from_overrides_then_variables_then_the_file(started):
    given = started(
        "project: file, name: file, group: file",
        {"wandb.name": "override"},
        WANDB_PROJECT="variable",
        WANDB_NAME="variable",
    )
    assert [given[key] for key in ("name", "project", "group")] == ["override", "variable", "file"]
