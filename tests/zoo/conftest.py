import shutil

import pytest

import flowzoo
from flowzoo.zoo.publishing import publish


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A folder with the run `tiny`, and `site`, where it is published."""
    folder = tmp_path_factory.mktemp("published")
    changes = {"model.width": 8, "trainer.max_steps": 5, "data.dataset.held_out": 100}
    from flowzoo.api import configure
    from flowzoo.runs.run import Run

    Run(configure("moons", "maf", changes), folder / "tiny", progress=False, pictures=False).train()
    publish(folder / "site", [str(folder / "tiny")])
    assert flowzoo.load(folder / "tiny").features == 2
    return folder


@pytest.fixture
def mirror(published, server, monkeypatch):
    """The server, with that site as the zoo's mirror."""
    shutil.copytree(published / "site", server.folder, dirs_exist_ok=True)
    monkeypatch.setenv("FLOWZOO_ZOO_URL", server.url)
    return server
