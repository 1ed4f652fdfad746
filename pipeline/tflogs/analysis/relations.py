"""Pieces of SQL that every figure must agree on."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from tflogs.errors import UsageError
from tflogs.text.keys import culprit_of

if TYPE_CHECKING:
    from tflogs.store.query import Period

# The rows of a run that is still arriving are provisional: a cancellation first looks like a crash.
SETTLED = "run_id not in (select run_id from runs where uncounted_reason = 'open')"
# A run that is dated further ahead comes from a runner with a wrong clock. A time without a zone is read as UTC, so a
# sound run can be up to 14 hours ahead.
MAX_HOURS_AHEAD = 15
WELL_DATED = f"seen_at <= now() + interval {MAX_HOURS_AHEAD} hours"
IS_CORES_CRASH = "component = 'core'"
# A console may not show whose resource failed.
IS_CORES_ERROR = "provider is null and (resource is null or run_id in (select run_id from provider_runs))"
_NAMES_PROVIDER = "list_contains($providers, provider)"


def of_runs_in(period: "Period") -> str:
    """The condition that a row's run began in the period. A crash after the period's end still belongs to its run."""
    return f"run_id in (select run_id from runs where {period.condition('seen_at')})" if any(period) else "true"


def crashing_providers(advisory: Mapping[str, Any]) -> set[str]:
    """The names of the providers that crash on a release of the core."""
    signatures = advisory.get("signatures", ()) if advisory["component"] == "core" else ()
    return set(map(culprit_of, signatures)) - {"core"}


class Scope(NamedTuple):
    """Narrows a table that has `run_id` and `provider`. With no names, it leaves every row in."""

    providers: Sequence[str] = ()
    repositories: Sequence[str] = ()

    @classmethod
    def of(cls, providers: Sequence[str], repositories: Sequence[str]) -> Self:
        """Checks the names as a user gave them."""
        if address := next((name for name in providers if "/" in name), None):
            raise UsageError(f"provider {address!r}: give its short name, such as aws, without the namespace")
        return cls(providers, repositories)

    def concerned(self, findings: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """The advisories or incidents of these providers that hit these repositories, or may yet.

        They are still judged on the whole fleet's runs, since one repository's alone would show less.
        An advisory on the core is also a provider's, if it is that provider which crashes.
        """

        def is_concerned(row: dict[str, Any]) -> bool:
            spared = (*row.get("exposed_repositories", ()), *row.get("upgraded_repositories", ()))
            repositories = {*row["repositories"], *spared}
            providers = {row["provider"], *crashing_providers(row)}
            fits_provider = not self.providers or not providers.isdisjoint(self.providers)
            return fits_provider and (not self.repositories or not repositories.isdisjoint(self.repositories))

        return list(filter(is_concerned, findings))

    @property
    def parameters(self) -> dict[str, Sequence[str]]:
        """The values of the parameters in `condition`."""
        return {name: list(values) for name, values in self._asdict().items() if values}

    @property
    def condition(self) -> str:
        """The SQL that a row must meet."""
        return self._condition(_NAMES_PROVIDER)

    def condition_on_faults(self, is_core: str) -> str:
        """Is `condition` for crashes or errors. Those of the core go by the name of their run's tool."""
        of_tool = "run_id in (select run_id from runs where list_contains($providers, tool))"
        return self._condition(f"if({is_core}, {of_tool}, {_NAMES_PROVIDER})")

    def _condition(self, on_provider: str) -> str:
        conditions = {
            "providers": on_provider,
            "repositories": "run_id in (select run_id from runs where list_contains($repositories, repository))",
        }
        return " and ".join(conditions[name] for name in self.parameters) or "true"


EVERYTHING = Scope()


def namespace_of(provider_source: str | None) -> str | None:
    """The middle of an address such as `registry.terraform.io/hashicorp/aws`."""
    _host, _, rest = (provider_source or "").partition("/")
    return rest.partition("/")[0] or None


def with_namespace(rows: str, known: str = "provider_runs") -> str:
    """The rows, with `provider_namespace` added. `known` has all addresses of the store.

    The registries of Terraform and OpenTofu serve one provider under one namespace, so the host is left out. Old and
    console logs show no namespace; they join the provider of that name if the store knows only one.
    """
    return f"""(
        with addresses as (
            select provider, provider_source, nullif(split_part(provider_source, '/', 2), '') as namespace
            from (select distinct provider, provider_source from {known})
        ),
        namespaces as (
            select provider, provider_source, coalesce(
                namespace,
                case when min(namespace) over name = max(namespace) over name then min(namespace) over name end
            ) as provider_namespace
            from addresses window name as (partition by provider)
        )
        select p.*, n.provider_namespace
        from {rows} p join namespaces n
            on p.provider is not distinct from n.provider and p.provider_source is not distinct from n.provider_source
    )"""
