"""Finds tables whose Delta logs do not show the same moment, as in a copy that was made during writes."""

from collections.abc import Iterator

from tflogs.store.commits import Snapshot, logged_changes, tables_at_wrong_batch
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.tables import ENRICHED, TABLES, Table


def empty_last_commits(store: DeltaStore) -> Iterator[tuple[Table, str]]:
    """Yields each table whose latest commit is an empty file, with its name. deltalake takes it for no change."""
    for table in TABLES.values():
        if (commit := store.last_commit(table.name)) and not commit.size:
            yield table, commit.name


def torn_tables(store: DeltaStore) -> dict[str, str]:
    """Returns what is wrong with each table that lacks a batch or is ahead, by the table's name."""
    return tables_at_wrong_batch(store) or _tables_without_a_logged_change(store)


def _tables_without_a_logged_change(store: DeltaStore) -> dict[str, str]:
    """Compares the tables with the batches that `sources` still lists.

    This also works in a store of a release that kept no numbers in `runs`, and after a later batch has hidden the lag.
    """
    snapshot, problems = Snapshot(store), {}
    batches = logged_changes(store)
    for table in ENRICHED:
        present, number = set(snapshot.files(table)), snapshot.number
        removed_later: set[DataFile] = set()
        while number in batches:
            if change := batches[number].get(table.name):
                if set(change.add) - removed_later - present or present.intersection(change.remove):
                    problems[table.name] = f"lacks batch {number}"
                removed_later.update(change.remove)
            number -= 1
    return problems
