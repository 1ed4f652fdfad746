"""The weekly report's figures, and its pages in a browser."""

import csv
import gzip
import html
import re
import subprocess
import sys
from datetime import datetime, timedelta

import pytest
from markdown_it import MarkdownIt

from harness import browser as browsers
from harness.synthetic import Run
from tests.analysis.support import HOSTILE, NEW_BUG, crash_log, put, regressed, retries, runs_of
from tests.support import EXAMPLES, ROOT, pick, query, tflogs
from tests.support.written import begin, started, walk

# Weeks 11 and 10 of 2026 in New York, where the clocks go forward between them.
WEEK = "seen_at >= '2026-03-09 04:00Z' and seen_at < '2026-03-16 04:00Z'"
LAST_WEEK = "seen_at >= '2026-03-02 05:00Z' and seen_at < '2026-03-09 04:00Z'"
CLOSED = "run_id in (select run_id from runs where coalesce(uncounted_reason, '') <> 'open')"
LOST = "coalesce(sum(date_diff('second', started_at, ended_at)) filter (outcome = 'crashed'), 0) as seconds_lost"
THIS_AND_LAST = f"count(*) filter ({WEEK}) as runs, count(*) filter ({LAST_WEEK}) as last_week_runs"
SAME_AS = {
    "totals": f"""select count(*) as runs, count(*) - count(uncounted_reason) as counted_runs,
        countif(outcome = 'crashed') as crashed_runs, countif(outcome = 'failed') as failed_runs,
        count(distinct repository) as repositories, sum(date_diff('second', started_at, ended_at)) as seconds, {LOST}
        from runs where ({WEEK} or {LAST_WEEK}) and {CLOSED} group by {WEEK}""",
    "rates": f"""select provider, provider_version, count(*) filter (counted and {WEEK}) as runs,
        sum(crashed) filter (counted and {WEEK}) as crashed_runs, avg(crashed) filter (counted and {WEEK}) as rate,
        rate - avg(crashed) filter (counted and {LAST_WEEK}) as change,
        countif(crashed = 1 and not counted and {WEEK}) as crashes_outside_rate
        from provider_runs where {CLOSED} group by all having runs > 0""",
    "trends": """select provider, provider_version, strftime(timezone('America/New_York', seen_at), '%G-W%V') as week,
        count(*) as runs, avg(crashed) as rate from provider_runs where counted group by all""",
    "regressions": """select count(*) as runs, sum(crashed) as crashed_runs, avg(crashed) as rate
        from provider_runs where counted and provider_version = '2.10.0'""",
    "signatures": f"""select signature, {THIS_AND_LAST}, min(seen_at) >= '2026-03-09 04:00Z' as new
        from crashes where {CLOSED} group by all having runs > 0""",
    "error_classes": f"select error_class, {THIS_AND_LAST} from errors where {CLOSED} group by all",
    "slowest_resources": f"""select repository, stack, name as resource, count(*) as operations,
        median(duration_ms) / 1000 as median_seconds, max(duration_ms) / 1000 as longest_seconds
        from (from spans where {WEEK} and {CLOSED}) join runs using (run_id)
        group by all order by median_seconds desc, repository, stack, resource limit 100""",
    "repositories": f"select repository, count(*) as runs, {LOST} from runs where {WEEK} and {CLOSED} group by all",
    "uncounted": f"""select uncounted_reason, count(*) as runs from runs where {WEEK} and uncounted_reason <> 'open'
        group by all""",
}


def write(store, out, week="2026-W11", *more):
    tflogs("report", "--store", store, "--week", week, "--out", out, *more)
    return out


def table(report, name):
    with (report / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def comparable(rows, columns):
    def cell(value):
        try:
            return f"{float(value):.9f}" if not isinstance(value, bool) else str(value).lower()
        except (TypeError, ValueError):
            return value or ""

    return sorted([cell(row[name]) for name in columns] for row in rows)


@pytest.fixture(scope="module")
def report(fleet, tmp_path_factory):
    return write(fleet, tmp_path_factory.mktemp("report"), "2026-W11", "--timezone", "America/New_York")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A report and a timeline in which all that a log or a label can fill is markup."""
    folder, runs = tmp_path_factory.mktemp("hostile"), regressed() + retries("2.10.0")
    for run in runs:
        run.versions = {HOSTILE: run.versions["dns"] + "+" + HOSTILE}
        run.labels = {key: HOSTILE + value for key, value in run.labels.items()}
        run.crash, run.error_class, run.resources = run.crash and HOSTILE + run.crash, HOSTILE, {HOSTILE + "x" * 200: 5}
    tflogs("explain", "-", "--html", folder / "timeline.html", stdin=crash_log(f"panic: {HOSTILE}"))
    return write(put(folder / "store", runs), folder)


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as browser:
        yield browser


@pytest.fixture(params=[browsers.DESKTOP, browsers.PHONE])
def visit(browser, request):
    """Opens a page, which must load nothing, raise no error and fit the width."""
    page, trouble = browser.new_page(viewport={"width": request.param, "height": 800}), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda one: one.url.startswith(("file:", "data:")) or trouble.append(one.url))

    def visit(path):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= request.param
        assert (trouble, page.locator("script").count()) == ([], 0)
        return page

    yield visit
    page.close()


@pytest.mark.parametrize("name", SAME_AS)
def test_each_table_equals_its_query(fleet, report, name):
    expected = query(fleet, SAME_AS[name])
    assert comparable(table(report, name), expected[0]) == comparable(expected, expected[0])


@pytest.mark.parametrize(
    ("week", "zone", "start", "end"),
    [
        ("2026-W53", "UTC", "2026-12-28T00:00Z", "2027-01-04T00:00Z"),
        ("2026-W01", "Pacific/Auckland", "2025-12-28T11:00Z", "2026-01-04T11:00Z"),
        ("2026-W13", "Europe/Berlin", "2026-03-22T23:00Z", "2026-03-29T22:00Z"),
        ("2026-W43", "Europe/Berlin", "2026-10-18T22:00Z", "2026-10-25T23:00Z"),
    ],
)
def test_a_week_ends_at_local_midnight(store, tmp_path, week, zone, start, end):
    start, end, tick = datetime.fromisoformat(start), datetime.fromisoformat(end), timedelta(milliseconds=1)
    times = {"1.0.0": start - tick, "1.1.0": start, "1.2.0": end - tick, "1.3.0": end}
    put(store, [Run(time, {"dns": version}) for version, time in times.items()])
    report = write(store, tmp_path / "out", week, "--timezone", zone)
    assert pick(table(report, "rates"), "provider_version", "week") == [("1.1.0", week), ("1.2.0", week)]
    assert pick(table(report, "totals"), "runs") == ["2", "1"]
    assert "Nothing to do" in (report / "summary.md").read_text()


@pytest.mark.parametrize("week", ["2026-W12", "2020-W01"])
def test_an_empty_week_says_so(fleet, tmp_path, week):
    write(fleet, tmp_path, week)
    for name in ("index.html", "summary.md"):
        assert "No runs were recorded" in (tmp_path / name).read_text()
        assert "What to do" not in (tmp_path / name).read_text()


def test_a_week_of_fragments_has_a_report(store, tmp_path):
    tflogs("ingest", EXAMPLES / "crashed-random-3.7.2-no-log.log", "--store", store)
    page = (write(store, tmp_path / "out", "latest") / "index.html").read_text()
    assert "The rates rest on 0 of 1 run" in page
    assert "1 of 1 run crashed." in (tmp_path / "out/summary.md").read_text()  # it has no times
    assert "1 crashed run without times" in page


def test_a_run_whose_end_is_unknown_is_in_no_rate_and_coverage_says_so(store, tmp_path):
    tflogs("ingest", "-", "--store", store, stdin=begin() + walk() + started())
    report = write(store, tmp_path, "latest")
    assert table(report, "uncounted") == [{"uncounted_reason": "no_run_end", "runs": "1"}]
    assert not any(int(row["runs"]) for row in table(report, "rates"))
    assert "1 run not counted. The run&#39;s end is unknown" in (report / "index.html").read_text()


def test_a_log_without_times_does_not_decide_the_latest_week(store, tmp_path):
    tflogs("ingest", EXAMPLES / "crashed-random-3.7.2-no-log.log", "--store", put(store, runs_of("1.0.0", 1)))
    assert pick(table(write(store, tmp_path / "out", "latest"), "totals"), "week") == ["2026-W10", "2026-W09"]


def test_a_run_that_is_dated_in_the_future_does_not_decide_the_latest_week(store, tmp_path):
    put(store, [*runs_of("1.0.0", 1), *runs_of("1.0.0", 1, week=5000)])
    assert pick(table(write(store, tmp_path / "out", "latest"), "totals"), "week") == ["2026-W10", "2026-W09"]


def test_later_weeks_and_mutes_are_no_call_to_act(fleet, tmp_path):
    assert "Pin " not in (write(fleet, tmp_path, "2026-W10") / "summary.md").read_text()
    assert "Pin " not in (write(fleet, tmp_path, "2026-W11", "--mute", NEW_BUG) / "summary.md").read_text()
    assert pick(table(tmp_path, "regressions"), "muted", "crashed_runs") == [("true", "30")]


def test_with_a_public_url_the_report_links_to_the_pages(fleet, report, tmp_path):
    linked = write(fleet, tmp_path, "2026-W11", "--public-url", "https://tflogs.example")
    paths = re.findall(r'href="https://tflogs.example(/[^"]*)"', (linked / "index.html").read_text())
    assert paths[0] == "/providers/corp/dns#v2.10.0"
    assert f"/crashes/{NEW_BUG}" in paths
    assert any(path.startswith("/repositories/") for path in paths)
    assert "](https://tflogs.example/providers/corp/dns#v2.10.0)**" in (linked / "summary.md").read_text()
    assert "/providers/" not in (report / "index.html").read_text()


def test_crashes_that_are_fixed_call_for_one_upgrade(store, tmp_path):
    put(store, runs_of("1.0.0", 200, ["a", "b"] * 20) + runs_of("1.1.0", 200))
    summary = (write(store, tmp_path / "out", "2026-W10") / "summary.md").read_text()
    assert (summary.count("Upgrade corp/dns to 1.1.0."), summary.count("seems fixed")) == (1, 2)


def test_a_regression_that_is_fixed_is_told_once(store, tmp_path):
    summary = (write(put(store, regressed() + runs_of("2.10.1", 200, week=1)), tmp_path) / "summary.md").read_text()
    assert [line for line in summary.splitlines() if line.startswith("- **")] == ["- **Pin corp/dns to 2.10.1.**"]


@pytest.mark.parametrize("wrong", [["--week", "2025-W53"], ["--week", "soon"], ["--timezone", "Europe"]])
def test_wrong_usage_names_the_value(fleet, tmp_path, wrong):
    assert wrong[1] in tflogs("report", "--store", fleet, "--out", tmp_path, *wrong, status=2).stderr


def test_the_page_leads_with_what_to_do_and_shows_the_tables(visit, report):
    page = visit(report / "index.html")
    assert page.locator(".card h3").first.inner_text() == "Pin corp/dns to 2.9.0."
    shown = [row.locator("td").all_text_contents()[1:4] for row in page.locator("#rates tbody tr").all()]
    rates = pick(table(report, "rates"), "runs", "crashed_runs", "rate")
    assert shown == [[runs, crashed, f"{float(rate):.1%}"] for runs, crashed, rate in rates]
    assert page.locator(".tile b").all_inner_texts()[:3] == list(
        pick(table(report, "totals"), "runs", "crashed_runs", "failed_runs")[0]
    )
    assert [chart.bounding_box()["width"] > 280 for chart in page.locator(".chart").all()] == [True] * 2
    page.emulate_media(media="print")
    page.set_viewport_size({"width": browsers.PAPER, "height": 800})
    assert page.locator("#rates thead").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= browsers.PAPER
    assert page.locator("#rates td").first.bounding_box()["height"] < 30  # on one line


def test_the_timeline_draws_each_bar_in_its_place(visit, tmp_path):
    tflogs("explain", EXAMPLES / "crashed-random-3.7.2-json.log.gz", "--html", tmp_path / "run.html")
    page = visit(tmp_path / "run.html")
    assert page.locator("h3").all_inner_texts() == ["Walks", "Plugin processes", "Resources"]
    walk = page.locator(".lane", has=page.get_by_text("apply", exact=True)).locator("rect").bounding_box()
    process, resource = (bar.bounding_box() for bar in page.locator(".lane.bad rect").all())
    assert walk["x"] < process["x"] < resource["x"] < process["x"] + process["width"] <= walk["x"] + walk["width"]


@pytest.mark.parametrize("name", ["index.html", "timeline.html"])
def test_log_text_stays_text_in_a_page(visit, hostile, name):
    page = visit(hostile / name)
    assert "<script>alert(1)</script><!channel>" in page.inner_text("body")
    assert "\x1b" not in page.content()


def test_log_text_stays_text_in_the_other_files(hostile):
    summary = (hostile / "summary.md").read_text()
    rendered = MarkdownIt().render(summary)
    assert "&lt;script&gt;" in rendered
    assert [sign for sign in ("<script", "<a ", "<code", "@here", "\x1b") if sign in rendered] == []
    cells = [cell for path in hostile.glob("*.csv") for row in table(hostile, path.stem) for cell in row.values()]
    assert any(cell.startswith("'=cmd()") for cell in cells)
    assert [cell for cell in cells if cell.startswith("=") or "\x1b" in cell] == []
    assert "\x1b" not in tflogs("regressions", "--store", hostile / "store").stdout


def test_the_analysts_example_runs(fleet):
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "upgrade_lag.py", fleet], text=True)
    assert "2.10.0" in output


def test_a_pipeline_that_is_stuck_on_a_muted_crash_is_no_call_to_act(fleet, report, tmp_path):
    assert "keeps crashing" in (report / "summary.md").read_text()
    muted = write(fleet, tmp_path, "2026-W11", "--mute", "v1:queue:index:stuck")
    assert "keeps crashing" not in (muted / "summary.md").read_text()
    assert pick(table(muted, "stuck_pipelines"), "crashed_runs") == ["50"]


def test_a_muted_advisory_is_not_denied(fleet, tmp_path):
    summary = (write(fleet, tmp_path, "2026-W11", "--mute", NEW_BUG) / "summary.md").read_text()
    assert "Mutes aside, no release that ran this week has an advisory" in summary


def test_the_summary_counts_what_it_leaves_out(store, tmp_path):
    put(store, runs_of("1.0.0", 8, [f"bug{number}" for number in range(8)]))
    summary = (write(store, tmp_path / "out", "2026-W10") / "summary.md").read_text()
    assert (summary.count("Look into a new crash"), summary.count("And 3 more new crashes.")) == (5, 1)


def test_a_job_and_a_ticket_stay_whole_links_in_markdown(store, tmp_path):
    job, ticket = "https://ci.example/a/_build/results?buildId=1&view=logs", "https://tickets.example/a_b#c"
    runs = regressed()
    for run in runs:
        run.labels["job_url"] = job
    write(put(store, runs), tmp_path, "2026-W11", "--ticket", f"{NEW_BUG}={ticket}")
    rendered = MarkdownIt().render((tmp_path / "summary.md").read_text())
    assert [html.unescape(url) for url in re.findall('href="(.*?)"', rendered)] == [job, ticket]


@pytest.mark.parametrize(
    ("later", "upgrades"), [(["1.1.0-rc1"], []), (["2.0.0"], []), (["1.1.0-rc1", "1.1.0"], ["1.1.0"])]
)
def test_no_upgrade_goes_to_a_pre_release_or_a_later_major_version(store, tmp_path, later, upgrades):
    put(store, runs_of("1.0.0", 200, ["a"] * 40) + [run for version in later for run in runs_of(version, 200)])
    summary = (write(store, tmp_path / "out", "2026-W10") / "summary.md").read_text()
    assert re.findall(r"Upgrade corp/dns to (\S+)\.\*", summary) == upgrades


def test_a_pipeline_that_has_recovered_is_no_call_to_act(store, tmp_path):
    runs = retries("1.0.0", 6)
    runs[-1].crash = None
    report = write(put(store, runs), tmp_path / "out")
    assert "keeps crashing" not in (report / "summary.md").read_text()
    assert pick(table(report, "stuck_pipelines"), "crashed_runs", "ongoing") == [("5", "false")]


def ingest_across_a_weeks_end(log, store):
    """Stores a log with its first line in 2026-W11, and the others in the next week."""
    first, *rest = log.decode().splitlines(keepends=True)
    time = re.compile(r"^\d{4}-\d\d-\d\dT\d\d:\d\d", re.MULTILINE)
    moved = time.sub("2026-03-15T23:59", first) + time.sub("2026-03-16T00:00", "".join(rest))
    tflogs("ingest", "-", "--store", store, stdin=moved.encode())


def test_a_run_that_crosses_the_weeks_end_has_its_resources_in_its_own_week(store, tmp_path):
    ingest_across_a_weeks_end(gzip.decompress((EXAMPLES / "ok-trace-console.log.gz").read_bytes()), store)
    own, later = (table(write(store, tmp_path / week, week), "slowest_resources") for week in ("2026-W11", "2026-W12"))
    assert (len(own), later) == (4, [])


def test_a_run_that_crosses_the_weeks_end_has_its_crash_and_errors_in_its_own_week(store, tmp_path):
    ingest_across_a_weeks_end((EXAMPLES / "crashed-random-3.7.2.log").read_bytes(), store)
    assert pick(query(store, "select dayname(seen_at) as day from crashes"), "day") == ["Monday"]
    own, later = (write(store, tmp_path / week, week) for week in ("2026-W11", "2026-W12"))
    assert (table(own, "totals")[0]["crashed_runs"], pick(table(own, "signatures"), "new")) == ("1", ["true"])
    assert pick(table(own, "error_classes"), "error_class", "runs") == [("crash", "1")]
    assert (table(later, "signatures"), pick(table(later, "error_classes"), "runs")) == ([], ["0"])
