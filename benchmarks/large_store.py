"""Builds a store of a million runs in about a minute. DuckDB makes the rows, and the store's own writer stores them."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from tflogs.store.commits import Change, Head
from tflogs.store.delta import DeltaStore
from tflogs.store.writer import TableWriter
from tflogs.tables import EVENTS, TABLES

DAYS, STACKS, PROVIDERS, EVENTS_A_RUN = 182, 5000, 20, 1000
_RUNS_AT_ONCE = 64

# Each stack has two providers, and takes up their fortnightly releases after a delay of its own. One release regresses.
_FLEET = f"""
create macro chance(n, salt) as hash(n || salt) % 1000000 / 1000000;
create table fleet as
with drawn as (
    select n, printf('%016x', hash(n)) as source_id, hash(n || 'stack') % {STACKS} as stack_number,
        timestamptz '2026-01-05 00:00:00+00' + to_seconds(n * {DAYS} * 86400 // $runs) as seen_at,
        greatest(n * {DAYS} // $runs - stack_number::bigint % 21, 0) // 14 as minor
    from range($runs) numbers(n)
)
select *, source_id || '-1' as run_id, 'cloud' || stack_number % {PROVIDERS} as provider,
    '5.' || minor || '.0' as provider_version, 'example.com/acme/' || provider as provider_source,
    case when chance(n, 'command') < 0.33 then 'apply' else 'plan' end as command,
    case
        when provider = 'cloud3' and minor = 11 and chance(n, 'regression') < 0.1 then 'regressed'
        when chance(n, 'crash') < 0.01 then 'bug' || hash(n || 'bug') % 5
    end as bug,
    case when bug is null and chance(n, 'error') < 0.08 then hash(n || 'which') % 30 end as error
from drawn order by n
"""
_KEYS = "run_id, source_id, seen_at"
_RELEASE = "provider, provider_version, provider_source"
_USES = f"""
select {_KEYS}, {_RELEASE}, (bug is not null)::bigint as crashed, command from fleet
union all
select {_KEYS}, 'random', '3.' || minor // 4 || '.0', 'example.com/acme/random', 0, command from fleet
"""
_ROWS = {
    "sources": """select source_id, source_id || '.log' as source, 0 as size, []::bigint[] as marks, seen_at,
        map {}::map(varchar, varchar) as labels, 'closed' as state, [seen_at::date::varchar] as days, 0 as events,
        []::varchar[] as erased_runs, 1 as generation, 1 as batch from fleet""",
    "runs": f"""select {_KEYS}, source_id || '.log' as source, 1 as first_line, seen_at as started_at,
        seen_at + to_seconds(30 + hash(n) % 60) as ended_at, 'terraform' as tool, '1.' || 9 + minor // 5 || '.0' as
        tool_version, command, case when bug is not null then 'crashed' when error is not null then 'failed' else 'ok'
        end as outcome, [command] as phases, 'acme/repository-' || stack_number // 10 as repository,
        'stacks/' || stack_number as stack, md5(source_id) as "commit", 'https://ci.example.com/jobs/' || n as job_url
        from fleet""",
    "provider_runs": f"select * exclude (command), true as counted, command = 'apply' as changed from ({_USES})",
    "plugins": f"select {_KEYS}, {_RELEASE}, seen_at as started_at from ({_USES})",
    "crashes": f"""select {_KEYS}, {_RELEASE}, 'v1:' || provider || ':index:' || bug as signature,
        'provider' as component, 'panic' as kind, bug as function, 'acme_box' as resource_type, 900 as log_line,
        'index out of range' as message, 'panic: index out of range' || repeat(chr(10) || 'main.' || bug || '()', 40)
        as trace from fleet where bug is not null""",
    "errors": f"""select {_KEYS}, provider, provider_version, 'timeout' as error_class, md5(error::varchar)[:16] as
        fingerprint, 'Request ' || error || ' timed out' as summary, []::varchar[] as resources, 900 as log_line
        from fleet where error is not null""",
    "spans": f"""select {_KEYS}, provider, provider_version, 'resource' as kind, 'acme_box.b' || box as name,
        seen_at as started_at, hash(n + box) % 20000 as duration_ms, 'acme_box' as resource_type, box as log_line,
        case command when 'apply' then 'create' else 'refresh' end as action from fleet, range(3) boxes(box)""",
}


def build(location, runs, events):
    """The latest runs have the events, as after `prune`."""
    store, database, changes = DeltaStore.existing_or_new(location), duckdb.connect(), {}
    database.execute("set TimeZone = 'UTC'")
    database.execute(_FLEET.replace("$runs", str(runs)))
    with tempfile.TemporaryDirectory() as scratch:
        for name, table in TABLES.items():
            writer = TableWriter(table, Path(scratch))
            for rows in _events(database, runs, events) if table is EVENTS else _rows(database, table):
                writer.add(rows)
            changes[name] = Change(writer.publish(store))
    Head(store).commit(changes)


def _rows(database, table):
    for batch in database.sql(f"from ({_ROWS[table.name]}) order by seen_at").to_arrow_reader(50_000):
        yield table.from_stored(pa.Table.from_batches([batch]))


def _events(database, runs, events):
    rng = np.random.default_rng(1)
    texts = pa.array(
        f'vertex "acme_box.b{n:x}": visit complete {"." * 60}' for n in rng.integers(1 << 40, size=100_000)
    )
    latest = f"select {_KEYS} from fleet where n >= {runs - events // EVENTS_A_RUN} order by n"
    for batch in database.sql(latest).to_arrow_reader(_RUNS_AT_ONCE):
        which, seq = np.divmod(np.arange(len(batch) * EVENTS_A_RUN), EVENTS_A_RUN)
        times = batch["seen_at"].take(which)
        columns = {
            **{
                name: pa.DictionaryArray.from_arrays(which.astype(np.int32), batch[name])
                for name in ("run_id", "source_id")
            },
            **{name: pa.repeat(value, len(seq)) for name, value in (("level", "TRACE"), ("stream", "log"))},
            "seq": seq,
            "line": seq + 1,
            "time": times,
            "seen_at": times,
            "message": texts.slice(rng.integers(len(texts) - len(seq)), len(seq)),
        }
        yield pa.table({one.name: columns.get(one.name, pa.nulls(len(seq), one.type)) for one in EVENTS.schema})
