"""What a team has decided about known crashes: which are muted, and which have a ticket.

A decision is filed under a key: a signature, or `PROVIDER@VERSION`. Two providers can have one name, as `bpg/proxmox`
and `telmate/proxmox` do, so the provider in a key may carry its namespace: `v1:bpg/proxmox:…`, `bpg/proxmox@1.0.0`.
A key without one never stands for both. It names the provider in which the store saw that crash or version first.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.store.signatures import read_renames
from tflogs.text.keys import is_signature, split_namespace, with_namespace_in

_FIRST_NAMESPACES = """
select key, arg_min(namespace, (seen_at, namespace)) as namespace
from (
    select {key} as key, nullif(split_part(provider_source, '/', 2), '') as namespace, seen_at from {table}
)
where list_contains($keys, key) and namespace is not null
group by key
"""


@dataclass(frozen=True)
class Triage:
    """The mutes and tickets, by key. A muted crash still counts in every rate."""

    muted: frozenset[str] = frozenset()
    tickets: Mapping[str, str] = field(default_factory=dict)
    # For keys that were given without a namespace: the one that they stand for.
    first_namespaces: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, store: DeltaStore, muted: Iterable[str] = (), tickets: Mapping[str, str] | None = None) -> "Triage":
        """Reads the keys against a store. A decision holds for all later names of its signature too."""
        renames = read_renames(store)

        def names(key: str) -> set[str]:
            plain, namespace = split_namespace(key)
            return {with_namespace_in(name, namespace) for name in renames.names(plain)}

        own = {with_namespace_in(*split_namespace(key)): link for key, link in (tickets or {}).items()}
        links = {name: link for key, link in own.items() for name in names(key)} | own
        all_muted = frozenset(name for key in muted for name in names(key))
        plain_keys = [key for key in (*all_muted, *links) if not split_namespace(key)[1]]
        return cls(all_muted, links, first_namespaces(Database(store), plain_keys) if plain_keys else {})

    def is_muted(self, key: str, namespace: str | None) -> bool:
        """Whether a signature, fingerprint or `PROVIDER@VERSION` is muted. `namespace` is that of its provider."""
        return any(name in self.muted for name in self._names(key, namespace))

    def ticket(self, key: str, namespace: str | None) -> str | None:
        return next((self.tickets[name] for name in self._names(key, namespace) if name in self.tickets), None)

    def _names(self, key: str, namespace: str | None) -> list[str]:
        """The keys under which a decision on it can stand, the more exact one first."""
        if not namespace:
            return [key]
        exact = with_namespace_in(key, namespace)
        return [exact, key] if self.first_namespaces.get(key, namespace).lower() == namespace.lower() else [exact]


def first_namespaces(database: Database, keys: list[str]) -> dict[str, str]:
    """For each signature or `PROVIDER@VERSION`, the namespace with which the store shows it first."""
    signatures = [key for key in keys if is_signature(key)]
    releases = [key for key in keys if not is_signature(key)]
    found: dict[str, str] = {}
    for table, key, wanted in (
        ("crashes", "signature", signatures),
        ("provider_runs", "provider || '@' || provider_version", releases),
    ):
        if wanted:
            rows = database.read(_FIRST_NAMESPACES.format(key=key, table=table), {"keys": wanted})
            found |= {row["key"]: row["namespace"] for row in rows.to_pylist()}
    return found
