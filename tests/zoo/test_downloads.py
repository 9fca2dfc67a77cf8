"""The zoo against a real HTTP server on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import flowzoo
from flowzoo.downloads import sha256

FILE = "weights/tiny.safetensors"


def cached():
    return sorted(path for path in Path(os.environ["FLOWZOO_CACHE"]).rglob("*") if path.is_file())


def edit(folder, **changes):
    manifest = json.loads((folder / "zoo_weights.json").read_text())
    manifest["models"][0] |= changes
    (folder / "zoo_weights.json").write_text(json.dumps(manifest))


def is_tiny(flow, published):
    x = torch.randn(5, 2)
    return torch.equal(flow.log_prob(x), flowzoo.load(published / "tiny").log_prob(x))


@pytest.fixture(params=["name", "url", "pinned url"])
def model(request, mirror):
    url = f"{mirror.url}/{FILE}"
    pinned = f"{url}#sha256={sha256(mirror.folder / FILE)}"
    return {"name": "tiny", "url": url, "pinned url": pinned}[request.param]


def test_downloads_once_and_then_works_offline(model, mirror, published):
    assert is_tiny(flowzoo.load(model), published)
    mirror.fault, asked = "down", len(mirror.requests)
    assert is_tiny(flowzoo.load(model), published)
    assert len(mirror.requests) == asked


def test_a_cut_connection_leaves_nothing(model, mirror, published):
    mirror.fault = "cut"
    with pytest.raises(flowzoo.FlowzooError, match="connection was cut"):
        flowzoo.load(model)
    assert not cached()
    mirror.fault = None
    assert is_tiny(flowzoo.load(model), published)


def test_a_wrong_file_is_not_kept(model, mirror):
    content = (mirror.folder / FILE).read_bytes()
    (mirror.folder / FILE).write_bytes(content[:-4] + b"oops")
    with pytest.raises(flowzoo.FlowzooError, match="checksum"):
        flowzoo.load(model)
    assert all(path.stat().st_size != len(content) for path in cached())


def test_a_missing_file(model, mirror, cli):
    (mirror.folder / FILE).unlink()
    status, _, err = cli("sample", model)
    assert (status, "404" in err) == (2, True)


def test_a_damaged_cache_is_fetched_again(model, published):
    flowzoo.load(model)
    whole = {path: path.read_bytes() for path in cached()}
    assert any(b"silu" in content for content in whole.values())
    for path, content in whole.items():  # another activation still loads, and scores differently
        path.write_bytes(content.replace(b"silu", b"relu").replace(b"tiny", b"ynit"))
    assert is_tiny(flowzoo.load(model), published)


def test_a_name_keeps_its_model_until_it_is_pulled(mirror, published, cli):
    flowzoo.load("tiny")
    flowzoo.build("maf", 3).save(mirror.folder / FILE)
    edit(
        mirror.folder,
        sha256=sha256(mirror.folder / FILE),
        size=(mirror.folder / FILE).stat().st_size,
    )
    assert [cli("zoo", command)[0] for command in ("list", "verify")] == [0, 0]
    assert is_tiny(flowzoo.load("tiny"), published)
    assert cli("zoo", "pull", "tiny")[0] == 0
    assert flowzoo.load("tiny").features == 3


def test_a_redirect(mirror, published, monkeypatch):
    monkeypatch.setenv("FLOWZOO_ZOO_URL", f"{mirror.url}/moved/")
    assert is_tiny(flowzoo.load("tiny"), published)
    assert f"/{FILE}" in mirror.requests


def test_two_processes_at_once(mirror):
    mirror.fault = "slow"
    command = [sys.executable, "-m", "flowzoo", "zoo", "pull", "tiny", f"{mirror.url}/{FILE}"]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    printed = [process.communicate()[0] for process in both]
    assert [process.returncode for process in both] == [0, 0]
    assert printed[0] == printed[1]
    assert {sha256(Path(line)) for line in printed[0].split()} == {sha256(mirror.folder / FILE)}
    assert len(cached()) == 4  # the manifest, its entry, and the file under each of its two names


@pytest.mark.parametrize("file", ["../../escaped", "/escaped", "..\\escaped", "C:escaped", ".."])
def test_a_file_name_that_points_outside(mirror, file):
    edit(mirror.folder, file=file)
    with pytest.raises(flowzoo.FlowzooError, match="not a plain name"):
        flowzoo.load("tiny")
    assert (mirror.requests, cached()) == (["/zoo_weights.json"], [])


def test_an_entry_with_a_url_of_its_own(mirror, published, plugin, tmp_path, monkeypatch, cli):
    monkeypatch.delenv("FLOWZOO_ZOO_URL")
    (tmp_path / "zoo_weights.json").write_bytes((mirror.folder / "zoo_weights.json").read_bytes())
    plugin(flowzoo_weights=tmp_path / "zoo_weights.json")
    with pytest.raises(flowzoo.FlowzooError, match="is missing"):
        flowzoo.load("tiny")
    edit(tmp_path, url=f"{mirror.url}/{FILE}")
    assert is_tiny(flowzoo.load("tiny"), published)
    plugin("rival", flowzoo_weights=mirror.folder / "zoo_weights.json")
    assert "both" in cli("sample", "tiny")[2]


def test_a_token_stays_out_of_the_message(server):
    with pytest.raises(flowzoo.FlowzooError) as error:
        flowzoo.load(server.url.replace("//", "//me:secret@") + "/none?token=secret")
    assert "secret" not in str(error.value)


def test_a_mirror_that_is_down_hides_no_installed_model(mirror, cli):
    mirror.fault = "down"
    status, out, err = cli("zoo", "list")
    assert (status, "unf-grid" in out, "Cannot download" in err) == (0, True, True)
    assert flowzoo.load("unf-grid").features == 2
    assert "Did you mean 'unf-grid'" in cli("sample", "unf-gird")[2]
    assert cli("zoo", "verify")[0] == 1
