import pytest

from tests.builders import TINY


@pytest.fixture
def _quick_aligner(monkeypatch):
    monkeypatch.setattr("pipeline.training.realignment._ROUND_SETTINGS", TINY)
