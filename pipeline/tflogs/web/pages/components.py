"""The page of a provider, or of Terraform or OpenTofu: its versions and their advisories."""

import re

from tflogs.analysis.advisories.wording import former_tool, provider_name
from tflogs.analysis.charts import column_chart, interval_scale, rate_chart, version_styles
from tflogs.analysis.relations import crashing_providers, with_namespace
from tflogs.tables import Row
from tflogs.web import figures
from tflogs.web.exchange import Reply
from tflogs.web.figures import StoreView
from tflogs.web.filters import Filters
from tflogs.web.pages.errors import errors_of_provider
from tflogs.web.visit import PageNotFoundError, Visit

_TREND_WEEKS = 26
_MAX_FAULTS = 10
_PUBLIC_REGISTRY = re.compile(r"^registry\.(?:terraform\.io|opentofu\.org)/")
# Names and versions come from logs. One with other characters could end the string that it is pasted in.
_PLAIN = re.compile(r"[\w.+:/-]+", re.ASCII)

_PROVIDER_USES = f"""(
    select run_id, provider_version from {with_namespace("(from provider_runs where provider = $name and counted)")}
    where provider_namespace is not distinct from $namespace
) join runs using (run_id)"""
_CORE_USES = "(select *, tool_version as provider_version from runs where tool = $name and uncounted_reason is null)"
_USAGE = """
select provider_version, count(distinct (repository, stack)) filter (coalesce(repository, stack) is not null) as stacks,
    median(epoch(ended_at - started_at)) filter (outcome = 'ok' and command = 'plan') as plan_seconds,
    median(epoch(ended_at - started_at)) filter (outcome = 'ok' and command = 'apply') as apply_seconds,
    min(seen_at) as first_seen, max(seen_at) as last_seen
from {uses} where {chosen} group by all
"""


def provider_page(visit: Visit) -> Reply:
    """The name may lack the namespace, as it does in old logs and in a link from a dashboard."""
    namespace, _, name = visit.request.name.rpartition("/")
    namesakes = [row for row in visit.inventory.providers if row["provider"] == name]
    exact = [row for row in namesakes if (row["provider_namespace"] or "").lower() == namespace.lower()]
    if exact:
        return _component_page(visit, exact[0] | {"component": "provider"})
    if namespace or not namesakes:
        raise PageNotFoundError("No such provider", f"No stored run has started {visit.request.name}.")
    choices = {provider_name(row): visit.links.provider(name, row["provider_namespace"]) for row in namesakes}
    return visit.choose(f"Several providers are named {name}", choices)


def core_page(visit: Visit) -> Reply:
    tool = visit.request.name
    if tool not in visit.inventory.tools:
        raise PageNotFoundError("No such tool", f"No stored run shows a version of {tool}.")
    return _component_page(visit, {"component": "core", "provider": tool, "provider_namespace": None})


def _component_page(visit: Visit, component: Row) -> Reply:
    kind, name, namespace = component["component"], component["provider"], component["provider_namespace"]
    filters = figures.of_any_provider(visit.filters)

    def own(rows: list[Row]) -> list[Row]:
        return [
            row for row in rows if figures.release_of(row | {"provider_version": None})[:3] == (kind, name, namespace)
        ]

    axis = visit.fetch(figures.span, filters).axis(_TREND_WEEKS)
    rates = own(visit.fetch(figures.release_rates, filters, kind, None))
    trends = own(visit.fetch(figures.release_rates, filters, kind, axis.column))
    advice = visit.fetch(figures.advice, figures.up_to(filters))
    advisories = own(advice.advisories)
    styles = _styles(axis.rows_on_it(trends), advisories)
    crashes = visit.fetch(figures.crash_groups, filters)
    return visit.page(
        "component.html",
        component=component,
        title=provider_name(component),
        advisories=advisories,
        advisories_on_core=[row for row in advice.advisories if name in crashing_providers(row)],
        constraints=[constraint(component, row, advisories) for row in advisories],
        incidents=own(advice.incidents)[:_MAX_FAULTS],
        rates=rates[::-1],
        usage=visit.fetch(_usage, filters, kind, name, namespace),
        scale=interval_scale(rates),
        axis=axis,
        adoption=column_chart("Share of runs", trends, axis, styles, as_shares=True),
        trend=rate_chart("Crash rate", trends, axis, styles),
        crashes=[row for row in crashes if row["component"] == "core"] if kind == "core" else own(crashes),
        errors=[] if kind == "core" else visit.fetch(errors_of_provider, filters, name, namespace),
        max_faults=_MAX_FAULTS,
    )


def _styles(trends: list[Row], advisories: list[Row]) -> dict[str | None, int]:
    """Colours for the versions that have an advisory, and then for the newest. The rows are in order of version."""
    advised = {row["provider_version"] for row in advisories}
    places = {row["provider_version"]: place for place, row in enumerate(trends) if row["provider_version"]}
    ranked = sorted(places, key=lambda version: (version in advised, places[version]), reverse=True)
    return version_styles(ranked, warns=not advised.isdisjoint(ranked))


def _usage(view: StoreView, filters: Filters, kind: str, name: str, namespace: str | None) -> dict[str | None, Row]:
    """For each version: how many stacks have run it, when, and how long its good plans and applies take."""
    names = {"name": name} if kind == "core" else {"name": name, "namespace": namespace}
    query = _USAGE.format(uses=_CORE_USES if kind == "core" else _PROVIDER_USES, chosen=filters.run_condition)
    return {row["provider_version"]: row for row in view.rows(query, **names, **filters.scope.parameters)}


def constraint(component: Row, advisory: Row, advisories: list[Row]) -> str | None:
    """The HCL that pins the recommended version, or else shuts out every version that has an advisory."""
    pin = advisory["recommended_version"]
    if not pin and former_tool(advisory):  # a constraint would hold for that tool's versions too
        return None
    versions = [pin] if pin else list(dict.fromkeys(row["provider_version"] for row in advisories))
    name, source = component["provider"], _PUBLIC_REGISTRY.sub("", component.get("provider_source") or "")
    if not all(map(_PLAIN.fullmatch, [name, source or name, *versions])):
        return None
    rule = pin or ", ".join(f"!= {version}" for version in versions)
    if component["component"] == "core":
        return f'terraform {{\n  required_version = "{rule}"\n}}'
    source_line = f'      source  = "{source}"\n' if source else ""
    entry = f'    {name} = {{\n{source_line}      version = "{rule}"\n    }}'
    return f"terraform {{\n  required_providers {{\n{entry}\n  }}\n}}"
