"""The catalog's packed index against a plain search of the same sources."""

import random
import sys

import pytest

from tflogs.store.catalog import Catalog
from tflogs.store.delta import DeltaStore
from tflogs.store.sources import StoredSource
from tflogs.store.transaction import Draft

# Neighbours differ only in the bits that the index drops.
MARKS = [base + step for base in (-(1 << 63), -2, 1 << 40, (1 << 63) - 4) for step in range(4)]
SIZES = [range(sys.maxsize), range(32, 64), range(40, 41), range(500, 600)]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A catalog that has followed twelve commits, and its sources in the order of `seen_at`."""
    scratch, dice = tmp_path_factory.mktemp("catalog"), random.Random(1)
    catalog, sources = Catalog(DeltaStore.existing_or_new(scratch / "store")), []
    for count in (1, 300, 2, 128, 129, *[3] * 7):
        draft = Draft(scratch)
        for _ in range(count):
            source = StoredSource(
                source_id=f"log-{len(sources)}",
                source="job.log",
                labels={"repository": f"acme/{len(sources)}"},
                size=dice.randrange(32, 100),
                marks=dice.sample(MARKS[1:], 2),
                seen_at=len(sources),
                state=dice.choice(["closed"] * 8 + ["erased"]),
                erased_runs=dice.choice([[]] * 8 + [["log-1"]]),
            )
            sources.append(draft.set_source(source))
        batch = draft.publish(catalog.folder)
        batch.commit(catalog)
        sources[-count:] = batch.sources.values()
    catalog.refresh()
    return catalog, sources


def test_each_source_comes_back_whole_by_its_id(stored):
    catalog, sources = stored
    assert [catalog.by_id([source.source_id]) for source in sources] == [[source] for source in sources]
    together = catalog.by_id(source.source_id for source in sources[::-3])
    assert sorted(together, key=lambda source: -source.seen_at) == sources[::-3]
    assert catalog.has_id("log-0")
    assert not catalog.has_id("log-")


@pytest.mark.parametrize("within", SIZES, ids=str)
def test_a_mark_finds_the_sources_that_have_it_and_no_others(stored, within):
    catalog, sources = stored
    for mark in MARKS:
        fitting = [source for source in sources if mark in source.marks and source.size in within]
        assert catalog.latest(mark, within, 8) == fitting[-8:]
        assert {source.size for source in fitting} <= catalog.sizes(mark, within)
    assert not catalog.sizes(1 << 50, within)


def test_only_sources_with_something_erased_are_like_an_erasure(stored):
    catalog, sources = stored
    erased = {source.source_id for source in sources if source.has_erasure and MARKS[5] in source.marks}
    assert erased
    assert {source.source_id for source in catalog.erasures_like([MARKS[5], 0])} == erased
