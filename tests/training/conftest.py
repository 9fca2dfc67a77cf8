import pytest


@pytest.fixture
def no_report(monkeypatch):
    """Its checks and pictures take longer than a short run's training."""
    from flowzoo.runs import results

    write = results.write_results
    monkeypatch.setattr(results, "write_results", lambda *args: write(*args[:-1], pictures=False))
