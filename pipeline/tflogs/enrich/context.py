"""What is true of all of a run's records from one row of a block up to the next change."""

from typing import NamedTuple

from tflogs.enrich.plugins import Origin, find_origin


class Context(NamedTuple):
    """The run, the walk and the running plugins, from `row` on. Events that no rule sees take their tags from it."""

    row: int
    run_id: str
    phase: str | None
    origins: dict[str, Origin]

    def identify(self, name: str) -> tuple[str | None, str | None, int | None]:
        """Returns the provider, its version and the pid that a logger, a binary or a provider's address stands for."""
        provider, pid = find_origin(self.origins, name) or (None, None)
        return (provider.name, provider.version, pid) if provider else (None, None, pid)
