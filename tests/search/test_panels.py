"""Each panel's request, derived from the committed file and run on real OpenSearch, against the same figure in SQL."""

import json
import re
from datetime import UTC, datetime, timedelta
from itertools import combinations
from urllib.parse import quote, unquote

import pytest

from harness.synthetic import Run
from tests.analysis.support import MONDAY, put
from tests.search.support import healthy, ingest
from tests.support import ROOT, pick, query, rows, tflogs
from tflogs.analysis.advisories.wording import comparison, headline, release_name
from tflogs.analysis.crashes import CRASHES_WITH_NAMESPACE
from tflogs.search.builds import part_of
from tflogs.search.client import whole
from tflogs.search.dashboards.dql import Query
from tflogs.search.dashboards.requests import panel_requests
from tflogs.tables import ENRICHED

OBJECTS = [json.loads(line) for line in (ROOT / "dashboards" / "tflogs.ndjson").read_text().splitlines()]
BY_ID = {(one["type"], one["id"]): one for one in OBJECTS}
ALWAYS = "2000-01-01", "2100-01-01"


def view(table):
    return f"""(select t.*, r.repository, r.job_url, r.command from {table} t join runs r using (run_id)
        where r.uncounted_reason is distinct from 'open')"""


CRASHES, ERRORS = view("crashes"), view("errors")
NAMED_CRASHES = f"""(select *, nullif(concat_ws('/', provider_namespace, provider), '') as name
    from {view(CRASHES_WITH_NAMESPACE)})"""
SPREAD = "count(distinct run_id), count(distinct repository)"
# OpenSearch cuts microseconds off, where `epoch_ms` would round them.
DAY, FIRST, LAST = "epoch_ms(seen_at::date)", "epoch_us(min(seen_at)) // 1000", "epoch_us(max(seen_at)) // 1000"
TIMES = "provider, provider_version, avg(duration_ms), max(duration_ms), count(*) from spans where duration_ms >= 0"
FINAL = "uncounted_reason is distinct from 'open'"
USES = "count(*) from provider_runs join runs using (run_id)"
WEEK = "epoch_ms(date_trunc('week', seen_at))"
FIGURES = """count(distinct nullif(concat_ws(' ', repository, stack), '')), count(*), avg(crashed), avg(failed::int),
    avg(epoch(ended_at - started_at))"""
CORE_RUNS = """(select *, tool || ' ' || tool_version as release, outcome = 'failed' as failed,
    (run_id in (select run_id from crashes where component = 'core'))::int as crashed
    from runs where uncounted_reason is null and tool_version is not null)"""
# One row for each run and release. A row without a namespace takes its provider's, if the fleet shows only one.
RELEASE_RUNS = """(
    with uses as (select *, nullif(split_part(provider_source, '/', -2), '') as shown from provider_runs),
    only_one as (select provider, min(shown) as usual from uses group by all having count(distinct shown) = 1)
    select r.*, concat_ws('/', coalesce(shown, usual), provider) as name,
        name || ' ' || coalesce(provider_version, 'unknown') as release, crashed,
        case when changed then 'change' when not changed then 'read' end as work,
        outcome = 'failed' and exists (
            from errors e where (e.run_id, e.provider) = (u.run_id, u.provider)
                and coalesce(e.provider_version = u.provider_version, e.provider_version is null)
        ) as failed
    from uses u left join only_one using (provider) join runs r using (run_id) where counted
    qualify row_number() over (partition by run_id, release order by crashed desc) = 1)"""
GROUPED = {
    "rate-filters: Repository": f"repository, {USES} where repository is not null",
    "rate-filters: Command": f"command, {USES} where command is not null",
    "signatures": f"signature, name, {SPREAD}, {FIRST}, {LAST} from {NAMED_CRASHES}",
    "signature-versions": f"signature, name, provider_version, {SPREAD} from {NAMED_CRASHES}",
    "crashes-by-phase": f"phase, count(*) from {CRASHES}",
    "crashes-by-rpc": f"rpc, count(*) from {CRASHES}",
    "crashes-by-resource-type": f"resource_type, count(*) from {CRASHES}",
    "error-classes": f"error_class, provider, {SPREAD} from {ERRORS}",
    "errors-by-day": f"{DAY}, error_class, count(*) from {ERRORS}",
    "throttling": "provider, provider_version, count(*), count(distinct run_id) from events "
    "where error_class = 'throttling' or http_status = 429",
    "slow-resource-types": f"resource_type, {TIMES} and kind = 'resource'",
    "slow-rpcs": f"name, {TIMES} and kind = 'rpc'",
    "runs-by-day": f"{DAY}, outcome, count(*) from runs",
    "uncounted": "uncounted_reason, count(*) from runs where uncounted_reason <> 'open'",
    "hidden": f"repository, log_level, count(*), {LAST} from runs "
    "where uncounted_reason in ('log_level', 'no_run_start')",
    "provider-adoption": f"release, {WEEK}, count(*) from {RELEASE_RUNS}",
    "provider-releases": f"name, release, {FIGURES} from {RELEASE_RUNS}",
    "provider-releases-by-work": f"name, release, work, {FIGURES} from {RELEASE_RUNS}",
    "core-adoption": f"release, {WEEK}, count(*) from {CORE_RUNS}",
    "core-releases": f"tool, release, {FIGURES} from {CORE_RUNS}",
    "core-releases-by-command": f"tool, release, command, {FIGURES} from {CORE_RUNS}",
    "quiet-runners": f"runner, {LAST}, count(*) from runs where runner is not null",
}
# Of a saved search, the rows; its columns are taken from the file.
LISTED = {
    "crashes": CRASHES,
    "latest-errors": ERRORS,
    "endless": "runs where uncounted_reason = 'no_run_end'",
    "incomplete": f"runs where outcome = 'incomplete' and {FINAL}",
}
OF_ONE_RUN = {
    "run-summary": "runs where {run}",
    "run-events": "events where {run} order by seq limit 500",
    "run-errors": "errors where {run} order by log_line",
    "run-plugins": "plugins where {run} order by pid",
    "run-walks": "spans where {run} and kind = 'walk' order by log_line",
    "run-resources": "spans where {run} and kind = 'resource' and duration_ms >= 0 order by duration_ms desc",
}
RATES = ("rate-by-version", "rate-by-provider", "rate-by-week", "runs-by-week", "rate-by-tool", "outside-rate")


def requests(search="", period=ALWAYS):
    return {one.panel.removeprefix("tflogs-"): one for one in panel_requests(OBJECTS, *period, search)}


def shown(fleet, panel, search="", period=ALWAYS):
    request = requests(search, period)[panel]
    return request.rows(whole(fleet.client.search(index=request.indices, body=request.body)))


def comparable(table_rows):
    def cell(value):
        if isinstance(value, str):
            return re.sub(r"\.?0*Z$", "Z", value)
        return round(float(value), 6) if isinstance(value, int | float) else value

    return [tuple(map(cell, row.values() if isinstance(row, dict) else row)) for row in table_rows]


def assert_same(found, expected, panel):
    assert expected, f"the fleet has nothing for {panel}"
    assert sorted(comparable(found), key=repr) == sorted(comparable(expected), key=repr), panel


def test_every_panel_is_compared():
    filters = "rate-filters: Provider", "release-filters: Provider"
    assert requests().keys() == {*GROUPED, *LISTED, *OF_ONE_RUN, *RATES, *filters, "advisories"}


@pytest.mark.usefixtures("both_versions")
def test_panels_equal_sql(fleet):
    for panel, sql in GROUPED.items():
        assert_same(shown(fleet, panel), query(fleet.store, f"select {sql} group by all"), panel)
    for panel, source in LISTED.items():
        columns = requests()[panel].columns
        stored = [name for name in columns if name not in ("context", "release")]
        found = [[row[columns.index(name)] for name in stored] for row in shown(fleet, panel)]
        assert_same(found, query(fleet.store, f"select {', '.join(stored)} from {source}"), panel)
    [run] = pick(query(fleet.store, "from runs where source like '%/crashed-random-3.7.2-json.log.gz'"), "run_id")
    for panel, source in OF_ONE_RUN.items():
        sql = f"select {', '.join(requests()[panel].columns)} from {source.format(run=f'run_id = {run!r}')}"
        expected = query(fleet.store, sql)
        assert expected, panel
        assert comparable(shown(fleet, panel, f'run_id:"{run}"')) == comparable(expected), panel


def rates(fleet, *options):
    found = rows("rates", "--store", fleet.store, *options)
    for row in found:
        row["name"] = "/".join(filter(None, (row["provider_namespace"], row["provider"])))
        row["release"] = f"{row['name']} {row['provider_version'] or 'unknown'}"
    return found


def figures(found, *keys):
    return pick([row for row in found if row["runs"]], *keys, "rate", "crashed_runs", "runs")


@pytest.mark.usefixtures("both_versions")
def test_rate_panels_equal_the_command(fleet):
    by_version = shown(fleet, "rate-by-version")
    assert_same(by_version, figures(rates(fleet), "name", "release"), "version")
    assert [row[1:] for row in by_version if row[0] == "corp/acme"] == [
        ("corp/acme 5.100.0", 0, 0, 1),
        ("corp/acme 5.10.0", 4 / 5, 4, 5),
        ("corp/acme 5.10.0-rc1", 0, 0, 1),
        ("corp/acme 5.9.0", 2 / 6, 2, 6),  # the run that was cut short does not count
    ]
    march = shown(fleet, "rate-by-version", period=("2026-03-01T00:00:00Z", "2026-03-10T23:59:59.999Z"))
    assert_same(march, figures(rates(fleet, "--since=2026-03-01", "--until=2026-03-11"), "name", "release"), "period")
    one_repository = [row for row in rates(fleet, "--by=repository") if row["repository"] == "acme/compute"]
    filtered = shown(fleet, "rate-by-version", 'repository:"acme/compute"')
    assert_same(filtered, figures(one_repository, "name", "release"), "filter")
    providers = rates(fleet, "--by=provider")
    assert_same(shown(fleet, "rate-by-provider"), figures(providers, "name"), "provider")
    for menu in ("rate-filters: Provider", "release-filters: Provider"):
        assert sorted(row[0] for row in shown(fleet, menu)) == sorted(pick(providers, "name"))
    of_releases = [
        (name, release, rate, runs) for name, release, _, runs, rate, *_ in shown(fleet, "provider-releases")
    ]
    assert_same(of_releases, [(*row[:3], row[4]) for row in by_version], "releases")
    by_tool = figures(rates(fleet, "--by=provider,tool,tool_version"), "name", "tool", "tool_version")
    assert_same(shown(fleet, "rate-by-tool"), by_tool, "tool")
    assert [row[2] for row in shown(fleet, "rate-by-tool") if row[0] == "corp/acme"] == ["1.10.0", "1.9.8"]
    weeks = [row for row in rates(fleet, "--by=provider,week") if row["runs"]]
    for panel, figure in (("rate-by-week", "rate"), ("runs-by-week", "runs")):
        found = [(name, f"{datetime.fromtimestamp(at / 1000, UTC):%G-W%V}", y) for name, at, y in shown(fleet, panel)]
        assert_same(found, pick(weeks, "name", "week", figure), panel)
    outside = [row for row in rates(fleet) if row["crashes_outside_rate"]]
    assert_same(shown(fleet, "outside-rate"), pick(outside, "name", "release", "crashes_outside_rate"), "outside")


def test_the_advisories_panel_equals_the_command_as_they_come_and_go(indices, store):
    def applies(teams, version, start, count, **fields):
        runs = [
            Run(
                MONDAY + timedelta(hours=start + number, minutes=minute),
                {"dns": version},
                labels={"repository": f"acme/{team}", "stack": "prod", "job_url": f"https://ci.example/{team}"},
                resources={"dns_record.www": 1},
                **fields,
            )
            for number in range(count)
            for minute, team in enumerate(teams)
        ]
        put(store, runs)

    def check():
        indices.index()
        request = requests(period=("2001-01-01", "2001-01-02"))["advisories"]
        found = request.rows(indices.client.search(index=f"{indices.prefix}-advisories*", body=request.body))
        expected = [
            row | {"release": release_name(row), "headline": headline(row), "comparison": comparison(row)}
            for row in rows("advisories", "--store", store)
        ]
        assert sorted(found) == sorted(pick(expected, *request.columns))
        return sorted(pick(expected, "release", "symptom"))

    applies("abcdef", "1.0.0", 0, 30)
    assert check() == []
    applies("a", "1.1.0", 30, 3, error="Invalid zone")
    applies("b", "1.2.0", 30, 3, crash="create")
    assert check() == [("corp/dns 1.1.0", "error"), ("corp/dns 1.2.0", "crash")]
    indices.client.indices.delete(index=f"{indices.prefix}.advisories.*")
    assert len(check()) == 2
    applies("acdef", "1.0.0", 33, 3, error="Invalid zone")
    assert check() == [("corp/dns 1.2.0", "crash")]


def click(table, field, value):
    """The dashboard that a link opens, and its search."""
    formats = json.loads(BY_ID["index-pattern", f"tflogs-{table}"]["attributes"]["fieldFormatMap"])
    url = formats[field]["params"]["urlTemplate"].replace("{{value}}", quote(value, safe="!'()*"))
    link = re.fullmatch(r"dashboards#/view/([\w-]+)\?_g=[^&]+&_a=\(query:\(language:kuery,query:'([^'!&]*)'\)\)", url)
    return [one["id"] for one in BY_ID["dashboard", link[1]]["references"]], unquote(link[2])


def test_links_lead_from_a_rate_to_the_lines_around_a_panic(fleet):
    release = next(row[1] for row in shown(fleet, "rate-by-version") if row[1].endswith("random 3.1.0"))
    panels, search = click("provider-runs", "release", release)
    assert "tflogs-crashes" in panels
    [crash] = [dict(zip(requests()["crashes"].columns, row, strict=True)) for row in shown(fleet, "crashes", search)]
    panels, search = click("crashes", "context", crash["context"])
    assert "tflogs-run-events" in panels
    around = [row[-1] for row in shown(fleet, "run-events", search)]
    assert any(message.startswith("panic: ") for message in around[:55])
    whole_run = click("crashes", "run_id", crash["run_id"])[1]
    assert len(around) < len(shown(fleet, "run-events", whole_run))
    assert shown(fleet, "run-plugins", search) == shown(fleet, "run-plugins", whole_run) != []


# For each query of the manual, the same rows in SQL.
MANUAL = [
    r"regexp_matches(message, '\brandom_pet\W+name\b') or resource = 'random_pet.name'",
    "tf_req_id = '3c9cedc5-ce3d-8dbe-41ca-718aeca20000'",
    "contains(message, 'createBox')",
    "level in ('WARN', 'ERROR') and run_id in (select run_id from runs where repository = 'acme/network')",
    "http_status >= 400",
    "contains(message, ' aws.region=eu-west-1')",
    "contains(message, 'index out of range') and component = 'provider'",
    "provider = 'acme' and provider_version in ('5.10.0', '5.100.0')",
    "exit_error = 'signal: killed'",
    "kind = 'rpc' and duration_ms is null",
    "labels['team'] = 'platform' and outcome <> 'ok'",
]


@pytest.mark.usefixtures("both_versions")
def test_the_queries_of_the_manual(fleet):
    listed = re.findall(r"^\| [^|]+ \| `tflogs-(\w+)\*` \| `(.+)` \|$", (ROOT / "docs/dashboards.md").read_text(), re.M)
    assert len(listed) >= 10
    for (table, search), condition in zip(listed, MANUAL, strict=True):
        [expected] = query(fleet.store, f"select count(*) as n from {table} where {condition}")
        assert fleet.count(table, Query(search).dsl) == expected["n"] > 0, search


def test_an_address_an_id_or_a_function_is_found_with_no_field_named(fleet):
    for table, column in (
        *(("events", column) for column in ("resource", "tf_req_id")),
        *(("crashes", column) for column in ("resource", "function")),
        ("errors", "resource"),
        ("spans", "tf_req_id"),
    ):
        sql = f"select {column} as value, count(*) as n from {table} where value is not null group by all order by all"
        found = query(fleet.store, sql)
        for row in (found[0], found[-1], max(found, key=lambda row: len(row["value"]))):
            typed, exact = Query(json.dumps(row["value"])).dsl, {"term": {column: row["value"]}}
            assert fleet.count(table, {"bool": {"filter": [typed, exact]}}) == row["n"], row
            assert fleet.count(table, typed) < fleet.count(table), row


@pytest.mark.usefixtures("both_versions")
def test_index_patterns_list_the_fields_of_the_cluster(fleet):
    for pattern in (one["attributes"] for one in OBJECTS if one["type"] == "index-pattern"):
        found = fleet.client.field_caps(index=pattern["title"], fields="*")["fields"]
        kinds = {name: kind for name, of_name in found.items() for kind in of_name.values()}
        # 2.19 lists the inside of a flat object too.
        own = (name for name in kinds if not re.search(r"^_|^(fields|labels)\.", name))
        real = {name: kinds[name] for name in own if kinds[name]["type"] != "object"}
        listed = {one["name"]: one for one in json.loads(pattern["fields"])}
        assert listed.pop("_source")["type"] == "_source"
        assert {name: one["esTypes"] for name, one in listed.items()} == {n: [k["type"]] for n, k in real.items()}
        assert all(real[name]["aggregatable"] for name, one in listed.items() if one["aggregatable"])
    assert not any(pick(rows("dashboards", "check", *fleet.options), "problem"))


def test_check_names_what_is_wrong(indices, store):
    def problems():
        result = tflogs("dashboards", "check", *indices.options, "--format", "json", status=1)
        return {row["panel"].partition("-")[2]: row["problem"] for row in json.loads(result.stdout) if row["problem"]}

    assert "no index matches" in problems()["signatures"]
    ingest(store, healthy())
    indices.index()
    stray = f"{indices.prefix}-runs-copy"
    indices.client.index(index=stray, body={"outcome": 3, "seen_at": "2026-03-02"})
    found = problems()
    indices.client.indices.delete(index=stray)
    assert found["runs-by-day"] == f"outcome is long in {stray}, and should be keyword"
    assert "runner is unmapped" in found["quiet-runners"]
    assert "signatures" not in found


def test_the_file_is_consistent():
    assert len(BY_ID) == len(OBJECTS)
    placed = set()
    for one in OBJECTS:
        assert "_" not in one["id"]
        named = re.findall(r'RefName\\": \\"([^"\\]+)', json.dumps(one["attributes"]))
        assert sorted(named) == sorted(pick(one["references"], "name"))
        placed |= set(pick(one["references"], "type", "id"))
        boxes = pick(json.loads(one["attributes"].get("panelsJSON", "[]")), "gridData")
        assert all(box["x"] + box["w"] <= 48 for box in boxes)
        for a, b in combinations(boxes, 2):
            assert a["i"] != b["i"]
            assert a["x"] + a["w"] <= b["x"] or a["y"] + a["h"] <= b["y"]
    assert placed == {key for key in BY_ID if key[0] != "dashboard"}


def test_five_years_stay_far_under_the_shard_limit():
    days = [f"{year}-{month:02}-{day}" for year in range(2021, 2026) for month in range(1, 13) for day in (10, 20)]
    days += [f"{year:04}-01-01" for year in (*range(1, 2015), *range(2050, 10_000))]
    parts = {part_of(table, day) for table in ENRICHED for day in days}
    assert len(parts) == 60 + 5 + len(ENRICHED)


@pytest.mark.parametrize("text", ["a:b*", "a:(b or c)", "a:b c", "(a:b", 'a:"b', "a:{b:c}", "a and", "a:"])
def test_a_query_beyond_the_translator_is_refused(text):
    with pytest.raises(ValueError, match="cannot translate"):
        Query(text)
