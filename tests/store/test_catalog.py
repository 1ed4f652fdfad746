"""The catalog's index against a plain search of the same sources."""

import random
import shutil

import pytest
from msgspec.structs import replace

from tflogs.maintenance.compact import compact
from tflogs.store import index
from tflogs.store.catalog import MAX_CANDIDATES, Catalog
from tflogs.store.delta import DeltaStore
from tflogs.store.index_keys import prefix_key
from tflogs.store.sources import StoredSource
from tflogs.store.transaction import Transaction
from tflogs.tables import SOURCES

# Neighbours differ only in the bits that the index drops, and some have all of its bits set or none.
HASHES = [base + (step << 40) for base in (-(1 << 63), -1, 0x1234) for step in range(2)]
DAY = 86_400_000_000


@pytest.fixture(scope="module", autouse=True)
def _small_segments():
    with pytest.MonkeyPatch.context() as patch:
        limits = {
            "_ENTRIES_IN_BLOCK": 64,
            "_MIN_WORK_TO_PUBLISH": 100,
            "_ROWS_WORTH_A_FILE": 1,
            "_MAX_SMALL_SEGMENTS": 2,
        }
        for name, value in limits.items():
            patch.setattr(index, name, value)
        yield


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A catalog that has followed commits of new and of changed sources, and its sources by id."""
    dice, sources = random.Random(1), {}
    catalog = Catalog(DeltaStore.existing_or_new(tmp_path_factory.mktemp("catalog")))

    def described(source):
        depth = dice.randrange(5)
        marks = [*dice.choices(HASHES, k=depth), dice.choice(HASHES)]
        state = dice.choice(["closed"] * 8 + ["erased", "duplicate", "open"])
        return replace(source, size=(16 << depth) + dice.randrange(16), marks=marks, state=state)

    for batch, count in enumerate((1, 300, 2, 128, 129, 110, 105, 3, 3)):
        ids = [f"log-{len(sources) + number}" for number in range(count)]
        new = [StoredSource(source_id=id, source="", labels={}, size=0, marks=[], seen_at=batch * DAY) for id in ids]
        changed = dice.sample(list(sources.values()), min(len(sources), batch % 2))
        transaction = Transaction.of(map(described, new + changed))
        transaction.commit(catalog)
        sources |= transaction.sources
    catalog.refresh()
    return catalog, sources


def by_id(sources):
    return {source.source_id: source for source in sources}


def keyed(source):
    return prefix_key(source.marks[:-1])


def assert_complete(catalog, sources):
    assert by_id(catalog.by_id([*sources, "log-", "zz"])) == sources
    listed = [source for source in sources.values() if source.state != "duplicate"]
    for wanted in listed[::9]:
        *prefix, whole = wanted.marks
        alike = [source for source in listed if source.marks[: len(prefix)] == prefix]
        same = [source for source in alike if (source.size, source.marks) == (wanted.size, wanted.marks)]
        assert by_id(catalog.ending_at(prefix, {wanted.size: whole})) == by_id(same)
        assert {source.size for source in alike if len(source.marks) == len(wanted.marks)} <= catalog.sizes(prefix)
        assert catalog.has_any_beginning_with(prefix)
        longer = by_id(source for source in alike if prefix and source.size > wanted.size)
        found = by_id(catalog.longer_than(prefix, wanted.size))
        assert found.items() <= longer.items()
        candidates = [one for one in listed if one.size > wanted.size and keyed(one).startswith(keyed(wanted))]
        assert found == longer or len(candidates) > MAX_CANDIDATES
    assert not catalog.has_any_beginning_with([77 << 16, 5])


def test_each_lookup_finds_what_a_plain_search_does(stored):
    catalog, sources = stored
    assert 1 <= len(catalog.store.list(index.FOLDER)) <= 3
    assert_complete(catalog, sources)
    assert_complete(Catalog(catalog.store), sources)


@pytest.mark.parametrize("mishap", ["deleted", "cut short", "emptied while open", "outdated by compact"])
def test_the_index_is_a_cache_that_repairs_itself(stored, store, mishap):
    opened = DeltaStore(shutil.copytree(stored[0].store.location, store))
    catalog = Catalog(opened)
    if mishap == "outdated by compact":
        compact(opened)
        catalog.refresh()
    for path in (store / index.FOLDER).iterdir() if mishap != "outdated by compact" else ():
        path.unlink() if mishap == "deleted" else path.write_bytes(path.read_bytes()[:100])
    assert_complete(catalog if mishap == "emptied while open" else Catalog(opened), stored[1])
    assert opened.list(index.FOLDER)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_reader_finds_a_sources_file_and_changes_nothing(stored, store, is_damaged):
    opened = DeltaStore(shutil.copytree(stored[0].store.location, store))
    catalog, segments = Catalog(opened), sorted((store / index.FOLDER).iterdir())
    files, by_file = catalog.head.files(SOURCES), catalog.by_file(set(stored[1]))
    for path in segments if is_damaged else ():
        path.write_bytes(b"cut")
    for file, sources in by_file.items():
        found = index.files_that_may_hold(opened, files, sources[0].source_id)
        assert file in found
        assert (found == files) == is_damaged
    assert sorted((store / index.FOLDER).iterdir()) == segments


def test_a_source_that_was_looked_up_is_not_stale_after_its_change(store):
    catalog = Catalog(DeltaStore.existing_or_new(store))
    Transaction.of([StoredSource(source_id="a", source="", labels={}, size=1, marks=[0], seen_at=0)]).commit(catalog)
    for size in (1, 2, 3):
        catalog.refresh()
        [source] = catalog.by_id(["a"])
        assert (source.size, catalog.by_id(["a"])) == (size, [source])
        Transaction.of([replace(source, size=size + 1)]).commit(Catalog(catalog.store))


def test_a_new_log_is_looked_up_without_reading_a_row(stored, monkeypatch):
    catalog = Catalog(stored[0].store)
    monkeypatch.setattr(DeltaStore, "parquet", None)
    assert not catalog.has_id("new")
    assert not catalog.sizes([77 << 16])


def test_one_compact_merges_all_small_segments(store, monkeypatch):
    monkeypatch.setattr(index, "MAX_WORK_IN_SEGMENT", 450)
    monkeypatch.setattr(index, "_MAX_WORK_IN_A_WRITERS_MERGE", 0)
    catalog = Catalog(DeltaStore.existing_or_new(store))
    ids = [[f"log-{day}-{number}" for number in range(100)] for day in range(12)]
    for day, of_day in enumerate(ids):
        new = (StoredSource(source_id=id, source="", labels={}, size=0, marks=[0], seen_at=day * DAY) for id in of_day)
        Transaction.of(new).commit(catalog)
    catalog.refresh()
    assert len(catalog.store.list(index.FOLDER)) == 12
    compact(catalog.store)
    assert len(catalog.store.list(index.FOLDER)) == 3
    assert len(Catalog(catalog.store).by_id(of_day[0] for of_day in ids)) == 12
