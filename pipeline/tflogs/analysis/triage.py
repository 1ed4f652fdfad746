"""What a team has decided about known crashes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tflogs.store.folder import Folder
from tflogs.store.signatures import read_renames


@dataclass(frozen=True)
class Triage:
    """Each key is a signature, or `provider@version` for a regression. A muted crash still counts in every rate."""

    muted: frozenset[str] = frozenset()
    tickets: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Folder, muted: Iterable[str] = (), tickets: Mapping[str, str] | None = None) -> "Triage":
        """A decision holds for all later names of its signature too."""
        names, tickets = read_renames(folder).names, tickets or {}
        inherited = {name: link for key, link in tickets.items() for name in names(key)}
        return cls(frozenset(name for key in muted for name in names(key)), {**inherited, **tickets})
