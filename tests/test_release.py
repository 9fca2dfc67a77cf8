"""Real installs, used from a folder outside the checkout. They borrow our dependencies."""

import json
import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, cwd, **variables):
    environment = os.environ | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(folder, *sources):
    """The bin/ of a new environment. A folder that a .pth file adds has its own left unread."""
    venv.create(folder / "env")
    (packages,) = (folder / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python = folder / "env/bin/python"
    run(*PIP, "--python", python, "install", "--ignore-installed", *OFFLINE, *sources, cwd=folder)
    return python.parent


def fits_and_loads(bin_, folder):
    changes = "trainer.max_steps=2", "data.dataset.held_out=50", "model.width=8"
    assert "Trained" in run(bin_ / "flowzoo", "fit", *changes, cwd=folder)
    assert (folder / "runs/example-unf/report.html").exists()
    run(bin_ / "flowzoo", "sample", "nice-mnist", "-o", "digits.png", cwd=folder)
    (path,) = run(bin_ / "flowzoo", "zoo", "pull", "nice-mnist", cwd=folder).split()
    assert Path(path).is_relative_to(folder / "env")
    assert len(list((folder / "env").glob("lib/*/site-packages/flowzoo*/py.typed"))) == 2


def test_a_wheel_made_from_the_sdist_and_the_example_plugin(tmp_path):
    (sdist,) = SdistBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    run(*PIP, "wheel", *OFFLINE, sdist, cwd=tmp_path)
    bin_ = installed(tmp_path, *tmp_path.glob("*.whl"), ROOT / "plugins/example")
    fits_and_loads(bin_, tmp_path)
    tests = ROOT / "plugins/example/tests"
    run(bin_ / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", tests, cwd=tmp_path)
    for allowed, loaded in {"flowzoo_example": True, "": False}.items():
        listing = run(bin_ / "flowzoo", "plugins", "--json", cwd=tmp_path, FLOWZOO_PLUGINS=allowed)
        kinds = {item["kind"] for item in json.loads(listing) if item["package"] != "flowzoo"}
        assert len(kinds) == 8 * loaded


@pytest.mark.thorough
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a clone")
def test_an_install_from_git(tmp_path):
    fits_and_loads(installed(tmp_path, f"git+{ROOT.as_uri()}"), tmp_path)
