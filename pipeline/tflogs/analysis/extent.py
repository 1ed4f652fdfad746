"""Says which time a store covers."""

from tflogs.store.query import Queries


def describe_extent(database: Queries) -> str:
    """A sentence to follow an empty result. It tells a quiet fleet from a period, or a store, that has no runs."""
    first, last = database.read("select min(seen_at)::date, max(seen_at)::date from runs").to_pylist()[0].values()
    return f"The store has runs from {first} to {last}." if first else "The store has no runs yet."
