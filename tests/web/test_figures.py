"""Every figure on a page equals its command's."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest

from harness.synthetic import Run
from tests.analysis.support import MONDAY, put, regressed
from tests.support import ROOT, query, rows, tflogs
from tests.support.written import begin, box
from tests.web.conftest import TICKETS
from tests.web.support import serving
from tflogs.analysis.advisories import wording
from tflogs.text import duration, percent
from tflogs.text.links import Links
from tflogs.web.pages.components import constraint

pytestmark = pytest.mark.xdist_group("pages")
LINKS = Links("")
FILTERS = [{}, {"since": "2026-W11"}, {"until": "2026-03-10"}, {"provider": "dns", "repository": "team-3"}]


def flags(filters):
    return [f"--{name}={value}" for name, value in filters.items()]


def rate_cells(row):
    interval = f"{percent(row['rate_low'])} to {percent(row['rate_high'])}"
    return [f"{row['runs']:,}", f"{row['crashed_runs']:,}", percent(row["rate"]), interval]


def minute(time):
    return time[:16].replace("T", " ")


@pytest.mark.parametrize("filters", FILTERS, ids=str)
def test_rates_and_crashes(fleet, pages, filters):
    rates = rows("rates", "--store", fleet, *flags(filters))
    rates += [] if "provider" in filters else rows("rates", "--core", "--store", fleet, *flags(filters))
    shown = pages.get(f"/?{urlencode(filters)}").table("rates")
    assert rates
    assert [[row[0].removesuffix(" advisory"), *row[1:5], row[6]] for row in shown] == [
        [wording.release_name(row), *rate_cells(row), str(row["crashes_outside_rate"] or "")] for row in rates
    ]
    crashes, page = rows("crashes", "--store", fleet, *flags(filters)), pages.get(f"/crashes?{urlencode(filters)}")
    assert page.one("#crashes").texts("code") == [row["key"] for row in crashes]
    assert [row[1:] for row in page.table("crashes")] == [
        [
            ", ".join(one["versions"]),
            str(one["runs"]),
            str(one["repositories"]),
            one["first_seen"][:10],
            minute(one["last_seen"]),
        ]
        for one in crashes
    ]


def test_the_totals_of_a_week_are_those_of_its_report(fleet, pages, tmp_path):
    tflogs("report", "--store", fleet, "--week", "2026-W11", "--out", tmp_path)
    names, values = (line.split(",") for line in (tmp_path / "totals.csv").read_text("utf-8-sig").splitlines()[:2])
    totals = dict(zip(names, values, strict=True))
    wanted = [totals["runs"], totals["crashed_runs"], totals["failed_runs"], duration(float(totals["seconds_lost"]))]
    front = pages.get("/?since=2026-W11&until=2026-W12")
    assert front.one(".tiles").texts("b") == pages.get("/reports/2026-W11").one(".tiles").texts("b") == wanted
    assert f"rest on {totals['counted_runs']} of {totals['runs']} runs" in front.text
    assert pages.get("/reports").table("weeks")[0][:4] == ["2026-W11", "2026-03-09 to 2026-03-15", *wanted[:2]]


def test_advisories(fleet, pages):
    advisories = rows("advisories", "--store", fleet)
    assert {row["provider"] for row in advisories} == {"cloud", "dns"}
    cards = pages.get("/?since=2026-03-10").all(".advisory")  # a short period keeps the baseline
    for row, card in zip(advisories, cards, strict=True):
        section = pages.get(card.link("Evidence")).one(f"#v{row['provider_version']}")
        for words in (wording.advice(row), wording.headline(row), wording.comparison(row)):
            assert words in card.text
            assert words in section.text
        assert section.texts("li") == row["stacks"] + row["upgraded_stacks"] + row["exposed_stacks"]
        assert f'version = "{row["recommended_version"]}"' in section.one("pre").text
    assert len(pages.get("/?repository=acme/search").all(".advisory")) == 1


def test_a_muted_advisory_is_no_call_to_act(fleet):
    with serving(fleet, muted=["cloud@4.3.0"]) as pages:
        front = pages.get("/")
    assert ["dns" in text for text in front.texts(".advisory")] == [True]
    assert "1 advisory muted" in front.text


@pytest.mark.parametrize(("path", "options"), [("/providers/dns", ["--provider=dns"]), ("/core/terraform", ["--core"])])
def test_a_component_and_its_charts(fleet, pages, path, options):
    page, rates = pages.get(path), rows("rates", "--store", fleet, *options)[::-1]
    assert [[row[0].split()[0], *row[1:5], row[6]] for row in page.table("rates")] == [
        [row["provider_version"], *rate_cells(row), f"{row['changed_crashed_runs']} of {row['changed_runs']}"]
        for row in rates
    ]
    days = [row for row in rows("rates", "--store", fleet, "--by", "day", *options) if row["runs"]]
    adoption, trend = ([title.rpartition(" run")[0] for title in chart.texts("title")] for chart in page.all(".chart"))
    assert adoption == [f"{row['provider_version']}, {row['day']}: {row['runs']}" for row in days]
    assert trend == [f"{row['provider_version']}, {row['day']}: {row['crashed_runs']} of {row['runs']}" for row in days]


def test_durations(fleet, pages):
    [wanted] = query(
        fleet,
        """select median(epoch(ended_at - started_at)) as seconds from runs join provider_runs using (run_id)
        where provider_version = '2.9.0' and outcome = 'ok'""",
    )
    assert pages.get("/providers/corp/dns").table("usage")[-1][-1] == duration(wanted["seconds"])


def test_a_crash(fleet, pages):
    [row] = rows("crashes", "--store", fleet, "--provider", "cloud")
    page = pages.get(LINKS.crash(row["key"]))
    assert page.one(".tiles").texts("b") == ["9", "3", row["first_seen"][:10], row["last_seen"][:10]]
    assert (row["runs"], row["repositories"]) == (9, 3)
    assert page.table("versions") == [["example/cloud 4.3.0", "9", row["last_seen"][:10]]]
    assert (
        page.one(".copyable").one("pre").exact_text == tflogs("explain", row["key"], "--store", fleet, "--issue").stdout
    )
    call, place = page.texts(".culprit")
    assert "(*idResource).Create(" in call
    assert "resource_id.go:136" in place
    assert not page.all(".own")  # all of its other frames are in libraries
    assert page.one(".parts").texts("dt") == row["key"].split(":")


def test_a_crash_lists_all_its_runs_and_its_ticket(fleet, pages):
    [(key, ticket)] = TICKETS.items()
    page = pages.get(LINKS.crash(key))
    assert page.link("ticket") == ticket
    wanted = query(fleet, f"select run_id from crashes where signature = '{key}' order by seen_at desc")
    assert run_ids(pages.get(page.link("All its runs"))) == [row["run_id"] for row in wanted]


def test_an_error(fleet, pages):
    [wanted] = query(fleet, "select count(*) as runs from errors where fingerprint = 'quota-exceeded'")
    listed = pages.get("/errors")
    assert listed.table("errors")[0][:3] == ["quota-exceeded", "other", str(wanted["runs"])]
    page = pages.get(listed.link("quota-exceeded"))
    assert page.one(".tiles").texts("b")[0] == str(wanted["runs"])
    assert [row[0] for row in page.table("versions")] == ["corp/dns 2.10.0", "corp/dns 2.9.0"]
    assert sum(int(row[1]) for row in page.table("versions")) == wanted["runs"]


@pytest.mark.parametrize("outcome", ["crashed", "failed", "ok"])
def test_a_run_says_all_that_explain_does(fleet, pages, outcome):
    [run] = query(fleet, f"select max(run_id) as id from runs where outcome = '{outcome}' and repository like 'acme/%'")
    shown = pages.get(LINKS.run(run["id"])).text.replace("`", "")
    first, _where, *lines = tflogs("explain", run["id"], "--store", fleet).stdout.splitlines()
    assert first.partition(": ")[2] in shown
    assert [line for line in lines if " ".join(line.replace("`", "").rstrip(":").split()) not in shown] == []


def test_a_repository(fleet, pages):
    page = pages.get("/repositories/acme/search")
    assert page.table("stacks")[0][:5] == ["prod", "terraform 1.9.8, example/cloud 4.3.0 advisory", "11", "0", "3"]
    assert [row[1:5] for row in page.table("rates")] == list(
        map(rate_cells, rows("rates", "--store", fleet, "--repository", "acme/search"))
    )
    assert ["acme/search", "1", "11", "0", "3"] in [row[:5] for row in pages.get("/repositories").table("repositories")]


def test_a_repository_without_stack_labels_shows_the_advisories_of_all_its_root_modules(store):
    runs = regressed(keys=("repository",))
    last = Run(max(run.at for run in runs) + timedelta(hours=1), {"queue": "1.0.0"}, labels={"repository": "team-3"})
    with serving(put(store, [*runs, last])) as pages:
        page = pages.get("/repositories/team-3")
    assert page.one(".advisory").one("h3").text == "Pin corp/dns to 2.9.0. confirmed"
    assert page.table("stacks")[0][1] == "corp/dns 2.10.0 advisory, corp/queue 1.0.0"


def test_neither_a_later_plan_nor_a_provider_filter_hides_the_release_that_a_stack_has_applied(store):
    runs, labels = regressed(), {"repository": "late", "stack": "prod"}
    end = max(run.at for run in runs)
    runs.append(Run(end - timedelta(hours=1), {"dns": "2.9.0", "queue": "1.0.0"}, labels=labels))
    runs.append(Run(end, {"dns": "2.10.0"}, labels=labels))
    runs.append(Run(end + timedelta(hours=1), {"dns": "2.11.0"}, labels=labels, command="plan", changed=False))
    with serving(put(store, runs)) as pages:
        for page in map(pages.get, ("/repositories/late", "/repositories/late?provider=queue")):
            assert page.one(".advisory").one("h3").text == "Pin corp/dns to 2.9.0. confirmed"
            assert page.table("stacks")[0][1] == "corp/dns 2.10.0 advisory, corp/dns 2.11.0"


def test_a_core_that_crashes_before_any_provider_starts_is_the_stacks_release(store):
    labels, now = {"repository": "team-3", "stack": "prod"}, datetime.now(UTC)
    good = Run(now - timedelta(days=2), {"dns": "2.0.0"}, labels=labels, tool_version="1.9.7")
    bad = Run(now - timedelta(days=1), {}, labels=labels, tool_version="1.9.8", core_crash="walk")
    with serving(put(store, [good, bad])) as pages:
        assert pages.get("/repositories/team-3").table("stacks")[0][1] == "terraform 1.9.8, corp/dns 2.0.0"


def test_an_error_whose_provider_the_console_does_not_show_is_not_the_cores(store):
    console = "Terraform will perform the following actions:\n" + box("No room", address="acme_box.a")
    tflogs("ingest", "-", "--store", store, stdin=console.encode())
    with serving(store) as pages:
        assert pages.get(pages.get("/errors").link("No room")).table("versions")[0][0] == "unknown"


def test_an_errors_page_leaves_out_the_crashes_as_its_list_does(store):
    tflogs("ingest", ROOT / "examples/logs", "--store", store)
    with serving(store) as pages:
        listed = pages.get("/errors")
        [runs] = [row[2] for row in listed.table("errors") if row[0] == "Plugin did not respond"]
        page = pages.get(listed.link("Plugin did not respond"))
    assert page.one(".tiles").texts("b")[0] == str(sum(int(row[1]) for row in page.table("versions"))) == runs


def test_a_run_that_is_dated_in_the_future_is_not_a_stacks_latest(store):
    labels, now = {"repository": "team-3", "stack": "prod"}, datetime.now(UTC)
    misdated = Run(now + timedelta(days=400), {"dns": "1.0.0"}, labels=labels)
    with serving(put(store, [misdated, Run(now - timedelta(days=1), {"dns": "2.0.0"}, labels=labels)])) as pages:
        assert pages.get("/repositories/team-3").table("stacks")[0][1] == "corp/dns 2.0.0"


def run_ids(page):
    return [row.link("Log").split("/")[2] for row in page.one("#runs").one("tbody").all("tr")]


def all_pages(pages, path):
    while path:
        yield (page := pages.get(path))
        path = next((one.attributes["href"] for one in page.all("a") if one.attributes.get("rel") == "next"), None)


@pytest.mark.parametrize(
    ("parameters", "condition"),
    [
        ("q=TEAM-3", "repository = 'team-3'"),
        ("outcome=crashed", "outcome = 'crashed'"),
        ("provider=cloud&version=4.2.0", "repository like 'acme/%' and stack = 'prod' and outcome = 'ok'"),
        ("repository=team-0&stack=s0", "repository = 'team-0' and stack = 's0'"),
        ("until=2026-03-03", "seen_at < '2026-03-03'"),
    ],
)
def test_the_search_of_runs(fleet, pages, parameters, condition):
    wanted = query(fleet, f"select run_id from runs where {condition} order by seen_at desc, run_id desc")
    found = [one for page in all_pages(pages, f"/runs?{parameters}") for one in run_ids(page)]
    assert found == [row["run_id"] for row in wanted] != []


def test_the_search_of_logs_finds_each_match_once_over_all_its_steps(fleet, pages, monkeypatch):
    monkeypatch.setattr("tflogs.web.pages.events.MAX_EVENTS_READ", 1500)
    wanted = rows("search", "PLUGIN PROCESS", "--store", fleet, "--limit", 1000)[::-1]
    steps = list(all_pages(pages, "/events?q=PLUGIN+PROCESS"))
    found = [item.link("line") for page in steps for item in page.one("#matches").all("li")]
    assert found == [f"/runs/{row['run_id']}/log?line={row['line']}#L{row['line']}" for row in wanted]
    assert len(found) > 100
    assert len(steps) > 2


def test_a_pipeline_that_is_stuck_on_a_muted_crash_is_nothing_to_do(fleet, pages):
    assert len(pages.get("/").all(".stuck")) == 1
    with serving(fleet, muted=["v1:dns:index:stuck"]) as muted:
        assert muted.get("/").all(".stuck") == []


@pytest.mark.parametrize(("baseline", "rule"), [("1.8.0", '"!= 1.9.0"'), ("terraform", None)])
def test_no_constraint_shuts_out_the_tool_to_stay_with(baseline, rule):
    advisory = {"provider_version": "1.9.0", "recommended_version": None, "baseline_versions": [baseline]}
    text = constraint({"component": "core", "provider": "opentofu"}, advisory, [advisory])
    assert text == (rule and f"terraform {{\n  required_version = {rule}\n}}")


def test_the_constraint_names_the_registry_that_is_in_use(store):
    old, new = regressed()[:220], regressed()[220:]
    put(
        store,
        [
            *(replace(run, registry="old.example/corp") for run in old),
            *(replace(run, registry="new.example/corp") for run in new),
        ],
    )
    with serving(store) as pages:
        assert '"new.example/corp/dns"' in pages.get("/providers/corp/dns").all("pre")[0].exact_text


def test_the_filter_by_provider_takes_the_cores_name(store):
    crashed = Run(MONDAY, {"dns": "1.0.0"}, core_crash="walk", tool_version="1.9.8", labels={"repository": "net"})
    with serving(put(store, [crashed])) as pages:
        for path in ("/crashes/v1:core:index:walk?provider=terraform", "/runs?provider=terraform&version=1.9.8"):
            filtered, whole = (pages.get(one).texts("tr") for one in (path, path.partition("?")[0]))
            assert filtered == whole != []


def test_the_list_of_errors_takes_the_cores_name(store):
    tflogs("ingest", "-", "--store", store, stdin=(begin("plan") + box("Unsupported argument")).encode())
    with serving(store) as pages:
        listed = {name: pages.get(f"/errors?provider={name}").texts("td") for name in ("terraform", "opentofu")}
        assert "Unsupported argument" in listed["terraform"]
        assert listed["opentofu"] == []
