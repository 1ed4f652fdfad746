"""The filters that every page shares: the period, the provider and the repository."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Self

from tflogs.analysis.relations import Scope, of_runs_in
from tflogs.errors import UsageError
from tflogs.store.query import Period
from tflogs.text.times import parse_moment


@dataclass(frozen=True)
class Filters:
    """Each holds the text of the option with its name, and is empty if it is not set."""

    since: str = ""
    until: str = ""
    provider: str = ""
    repository: str = ""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        filters = cls(*(query.get(one.name, "").strip() for one in fields(cls)))
        since, until = filters.period
        if since and until and since >= until:
            raise UsageError("the period must begin before it ends")
        Scope.of([filters.provider], [])
        return filters

    @property
    def period(self) -> Period:
        return Period(*(parse_moment(text) if text else None for text in (self.since, self.until)))

    @property
    def scope(self) -> Scope:
        return Scope([self.provider] if self.provider else [], [self.repository] if self.repository else [])

    @property
    def chosen(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}

    @property
    def moves_with_clock(self) -> bool:
        """Whether a bound is an age, such as `7d`."""
        return any(text.endswith(tuple("smhdwy")) for text in (self.since, self.until))

    def fault_condition(self, is_core: str) -> str:
        """SQL for crashes or errors. Its parameters are those of `scope`."""
        return f"{of_runs_in(self.period)} and {self.scope.condition_on_faults(is_core)}"

    @property
    def run_condition(self) -> str:
        """SQL for `runs`. Its parameters are those of `scope`."""
        conditions = [self.period.condition("seen_at")]
        if self.provider:
            used = "run_id in (select run_id from provider_runs where list_contains($providers, provider))"
            conditions.append(f"({used} or list_contains($providers, tool))")
        if self.repository:
            conditions.append("list_contains($repositories, repository)")
        return " and ".join(conditions)


NO_FILTERS = Filters()
