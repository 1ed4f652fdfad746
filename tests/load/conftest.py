import pytest

from tflogs.enrich.enricher import Enricher


@pytest.fixture
def parsed(monkeypatch):
    """All the text that is parsed."""
    texts, gather = [], Enricher.gather
    monkeypatch.setattr(Enricher, "gather", lambda enricher, text: texts.append(text) or gather(enricher, text))
    return texts
