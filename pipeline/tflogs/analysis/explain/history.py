"""What has changed between a run and the last good run of its stack."""

from datetime import timedelta

from tflogs.analysis.explain.cause import tool_name
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database, Queries
from tflogs.tables import Row
from tflogs.text import one_line

# A good plan says little about an apply that fails, so a run of the same command is preferred.
_LAST_GOOD = """
select * from runs
where repository is not distinct from $repository and stack is not distinct from $stack
    and outcome = 'ok' and uncounted_reason is distinct from 'open' and seen_at < $seen_at
    and (command = $command or command in ('plan', 'apply', 'destroy'))
order by command is not distinct from $command desc, seen_at desc, run_id limit 1
"""
_VERSIONS = """
select provider, string_agg(distinct provider_version, ' and ' order by provider_version) as versions
from provider_runs where run_id = $run and seen_at = $seen_at group by 1
"""
_RECENT_DAYS = 14
_COMPARED = {"commit": "Commit", "branch": "Branch", "runner": "Runner"}


def since_last_good_run(store: DeltaStore, run: Row) -> list[str]:
    """Returns a line for each change, and nothing for a run whose labels do not tell where it happened."""
    if not (run["repository"] or run["stack"]):
        return []
    place = "stack" if run["stack"] else "repository"
    # Most stacks have had a good run of the same command lately, which spares a search of the whole store.
    recent = {f"{run['seen_at'] - timedelta(days):%Y-%m-%d}" for days in range(_RECENT_DAYS)}
    good = _last_good(tables := Database(store, recent), run)
    if not good or good["command"] != run["command"]:
        good = _last_good(tables := Database(store), run)
    if not good:
        return [f"The store has no earlier good run of this {place}."]
    before, now = _circumstances(tables, good), _circumstances(tables, run)
    # What either log does not show is not known to have changed.
    compared = [name for name in now if now[name] and before.get(name)]
    changes = [f"{name}: {before[name]} → {now[name]}" for name in compared if before[name] != now[name]]
    if not good["uncounted_reason"]:
        changes += (f"{name}: new, at {now[name]}" for name in now if now[name] and name not in before)
    same = [name for name in compared if before[name] == now[name]]
    return [
        f"This {place}'s last good {good['command']} was {good['run_id']}, at {good['seen_at']:%Y-%m-%d %H:%M} UTC.",
        *map(one_line, changes),
        *([one_line(f"Unchanged: {', '.join(same)}.", 1000)] if same else []),
    ]


def _last_good(tables: Queries, run: Row) -> Row | None:
    found = tables.read(_LAST_GOOD, {key: run[key] for key in ("repository", "stack", "seen_at", "command")})
    return next(iter(found.to_pylist()), None)


def _circumstances(tables: Queries, run: Row) -> dict[str, str | None]:
    """Returns what is compared of a run, by its title."""
    providers = tables.read(_VERSIONS, {"run": run["run_id"], "seen_at": run["seen_at"]}).to_pylist()
    return {
        "Core": run["tool_version"] and f"{tool_name(run)} {run['tool_version']}",
        **{f"Provider {one['provider']}": one["versions"] for one in sorted(providers, key=str)},
        **{title: run[column] for column, title in _COMPARED.items()},
    }
