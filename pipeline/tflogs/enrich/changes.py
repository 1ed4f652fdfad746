"""The resource changes that one run planned and began, and the providers that it asked to make them."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from tflogs.enrich.addresses import Provider, Resource, could_own

ACTIONS = ("create", "update", "delete")
# Terraform's names for a planned change. A replacement counts as a create and a delete, as in `Plan:`.
_PLANNED_ACTIONS = {
    "Create": ("create",),
    "Update": ("update",),
    "Delete": ("delete",),
    "DeleteThenCreate": ("create", "delete"),
    "CreateThenDelete": ("create", "delete"),
    "CreateThenForget": ("create",),
}
_BUILT_IN_PROVIDER = "terraform"


class ChangeCounts(NamedTuple):
    creates: int = 0
    updates: int = 0
    deletes: int = 0


class ResourceChange(NamedTuple):
    """One create, update or delete of one object."""

    address: str
    action: str
    deposed_key: str = ""


class Changes:
    """The changes of one run. The log and the console can both tell of one, so they are kept in sets."""

    def __init__(self) -> None:
        self.plan_summary: ChangeCounts | None = None  # from `Plan:` or `No changes.`
        self.apply_summary: ChangeCounts | None = None  # from `Apply complete!`
        self.planned: set[ResourceChange] = set()  # at TRACE
        self.started: dict[ResourceChange, None] = {}  # in order
        self.completed: set[ResourceChange] = set()
        self._logged_deletes: Counter[str] = Counter()  # by address
        self.changed_types: dict[str, str] = {}  # the type of each resource whose change began, by address
        self.provider_sources: dict[str, str] = {}  # of the resources that a graph names, by address
        self.needed_providers: set[str] = set()  # the names of those that the apply graph needs as plugins

    def assign(self, resource: Resource, source: str, *, is_applied: bool) -> None:
        """Notes a resource's provider. `is_applied`: it is in the apply graph, and not only in that of a plan."""
        self.provider_sources[resource.address] = source
        if is_applied and (name := source.rpartition("/")[2]) != _BUILT_IN_PROVIDER:
            self.needed_providers.add(name)

    def plan(self, resource: Resource, planned_action: str, deposed_key: str) -> None:
        """Notes a planned change, by Terraform's name for its action."""
        if resource.is_managed:
            actions = _PLANNED_ACTIONS.get(planned_action, ())
            self.planned.update(ResourceChange(resource.address, action, deposed_key) for action in actions)

    def start(self, resource: Resource, action: str | None) -> None:
        """Notes that a change began. `action` is None at INFO, which does not show it."""
        if resource.is_managed and (action is None or action in ACTIONS):
            self.changed_types[resource.address] = resource.type
            if action:
                self.started[ResourceChange(resource.address, action)] = None

    def count_logged_delete(self, resource: Resource) -> None:
        """Takes each further delete at an address for that of a deposed object, whose key the log does not show."""
        earlier = self._logged_deletes[resource.address]
        if earlier and resource.is_managed:
            self.started[ResourceChange(resource.address, "delete", deposed_key=str(earlier))] = None
        self._logged_deletes[resource.address] += 1

    def complete(self, resource: Resource, action: str) -> None:
        if resource.is_managed and action in ACTIONS:
            self.start(resource, action)
            self.completed.add(ResourceChange(resource.address, action))

    def without_failed(self, failed_addresses: Collection[str]) -> set[ResourceChange]:
        """Returns the started changes that succeeded. Of a failed replacement, only the half that began last failed."""
        last = {change.address: change for change in self.started if change.address in failed_addresses}
        return self.completed | (self.started.keys() - last.values())

    def possible_owners(self, providers: list[Provider], resource: Resource) -> list[Provider]:
        """Returns those of the providers that a resource can belong to."""
        return _possible_owners(providers, resource.type, self.provider_sources.get(resource.address))

    def changed_by(self, providers: list[Provider], *, shows_all: bool) -> dict[Provider, bool | None]:
        """Tells whether each provider was asked to change a resource. `shows_all`: the log would show every change."""
        changed: dict[Provider, bool | None] = dict.fromkeys(providers, False if shows_all else None)
        kinds = {(type_, self.provider_sources.get(address)) for address, type_ in self.changed_types.items()}
        for resource_type, source in kinds:
            owners = _possible_owners(providers, resource_type, source)
            for owner in owners:
                if len(owners) == 1:
                    changed[owner] = True
                elif not changed[owner]:
                    changed[owner] = None
        return changed


def _possible_owners(providers: list[Provider], resource_type: str, source: str | None) -> list[Provider]:
    """Returns the providers that a resource can belong to, by its provider's address or else by its type."""
    if source:
        exact = [one for one in providers if one.source == source]
        return exact or [one for one in providers if not one.source and one.name == source.rpartition("/")[2]]
    if could_own(_BUILT_IN_PROVIDER, resource_type):
        return []
    return [one for one in providers if could_own(one.name, resource_type)] or providers
