import pytest

from harness.servers import eventually
from harness.synthetic import Run
from tests.analysis.support import MONDAY, put
from tests.web.support import serving
from tflogs.web import cache
from tflogs.web.filters import Filters


@pytest.fixture(autouse=True)
def no_stale_figures():
    """Here they are the subject."""


class Work:
    """A query that takes so long on a clock of its own, and returns the version that it saw."""

    def __init__(self, seconds):
        self.now, self.seconds, self.calls = 0, seconds, 0
        self.cache = cache.ResultCache(lambda: self.now)

    def get(self, version):
        def compute():
            self.now, self.calls = self.now + self.seconds, self.calls + 1
            return version

        return self.cache.get("key", version, compute)


def test_a_result_lasts_until_the_store_changes_and_a_cheap_one_no_longer():
    work = Work(0.01)
    assert work.get(1) == (1, False)
    work.now += 9999
    assert (work.get(1), work.calls) == ((1, False), 1)
    assert (work.get(2), work.get(3)) == ((2, False), (3, False))


def test_a_slow_result_is_shown_stale_for_a_minute_at_most():
    work = Work(2)
    assert (work.get(1), work.get(2), work.calls) == ((1, False), (1, True), 1)
    work.now += 30
    assert work.get(2) == (1, True)
    eventually(lambda: work.get(2) == (2, False))
    work.now += cache.MAX_STALE_SECONDS
    assert (work.get(3), work.calls) == ((3, False), 3)
    work.cache.close()


def test_a_stale_page_says_so_and_a_new_crash_is_found_all_the_same(store, monkeypatch):
    monkeypatch.setattr(cache, "_CHEAP_SECONDS", 0)
    put(store, [Run(MONDAY, {"dns": "1.0.0"}, "old")])
    with serving(store) as pages:
        assert "The store has changed" not in pages.get("/crashes").text
        put(store, [Run(MONDAY, {"dns": "1.0.0"}, "new")])
        assert "The store has changed" in pages.get("/crashes").text
        assert pages.get("/crashes/v1:dns:index:new").one("h1").text == "panic in new"


@pytest.mark.parametrize(("since", "moves"), [("90s", True), ("7d", True), ("1y", True), ("2026-W49", False)])
def test_a_result_for_an_age_is_not_kept_as_the_clock_goes_on(since, moves):
    assert Filters(since=since).moves_with_clock == moves
