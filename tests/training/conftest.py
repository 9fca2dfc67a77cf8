import pytest


@pytest.fixture
def no_report(monkeypatch):
    """Drawing it takes longer than a short run's training."""
    monkeypatch.setattr("flowzoo.report.page.write_report", lambda *args: None)
