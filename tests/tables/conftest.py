import pytest

import flowzoo


@pytest.fixture(scope="session")
def quick():
    """A default fit of a few steps, by a small network."""

    def fit(data, steps=2, model=None, overrides=(), **options):
        changes = {"trainer.max_steps": steps, "model.width": 16, **dict(overrides)}
        return flowzoo.fit(data, model, overrides=changes, progress=False, **options)

    return fit
