import pytest

from graphclust.linkage import prim
from graphclust.neighbors import exact


@pytest.fixture(params=["small", "large"])
def both_size_paths(request, monkeypatch):
    """Run a test twice, once with the shortcuts for small inputs disabled."""
    if request.param == "large":
        monkeypatch.setattr(prim, "_MAX_WORK", 0)
        monkeypatch.setattr(exact, "_MIN_PROBE_POINTS", 0)
