"""Pieces of SQL that every figure must agree on."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from tflogs.errors import UsageError

# The rows of a run that is still arriving are provisional: a cancellation first looks like a crash.
SETTLED = "run_id not in (select run_id from runs where uncounted_reason = 'open')"


class Scope(NamedTuple):
    """Narrows a table that has `run_id` and `provider`. With no names, it leaves every row in."""

    providers: Sequence[str] = ()
    repositories: Sequence[str] = ()

    @classmethod
    def of(cls, providers: Sequence[str], repositories: Sequence[str]) -> Self:
        if address := next((name for name in providers if "/" in name), None):
            raise UsageError(f"provider {address!r}: give its short name, such as aws, without the namespace")
        return cls(providers, repositories)

    @property
    def parameters(self) -> dict[str, Sequence[str]]:
        return {name: list(values) for name, values in self._asdict().items() if values}

    @property
    def condition(self) -> str:
        conditions = {
            "providers": "list_contains($providers, provider)",
            "repositories": "run_id in (select run_id from runs where list_contains($repositories, repository))",
        }
        return " and ".join(conditions[name] for name in self.parameters) or "true"


EVERYTHING = Scope()


def namespace_of(provider_source: str | None) -> str | None:
    return [*(provider_source or "").split("/"), ""][1] or None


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
