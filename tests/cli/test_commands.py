"""The commands that read a store, their formats and settings, and the Python API."""

import csv
import io
import re
import signal
import subprocess
import sys
from datetime import date

import click
import pytest

import tflogs as api
from harness.servers import eventually
from tests.support import COMMAND, pick, query, rows, tflogs
from tests.support import written as w
from tflogs.cli.main import main
from tflogs.errors import UsageError


def run(day=2, crashed=False, **provider):
    ending = w.exited(error="exit status 2" if crashed else None, **provider)
    return (w.begin() + w.walk() + w.started(**provider) + ending).replace("2026-03-02", f"2026-03-{day:02}")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    store = tmp_path_factory.mktemp("fleet") / "store"
    logs = {
        "a": run(version="2.10.0", crashed=True) + run(version="2.10.0") * 8 + run(version="2.9.0"),
        "b": run(day=9, version="2.10.0") + run(namespace="fork", version="2.9.0"),
        "c": w.exited(error="exit status 2", version="2.10.0"),
    }
    for name, log in logs.items():
        tflogs("ingest", "-", "--store", store, "--label", f"repository={name}", "--label", "s=x", stdin=log)
    return store


def test_rates(fleet):
    found = rows("rates", "--store", fleet)
    assert pick(found, "provider_namespace", "provider_version", "runs", "crashed_runs", "crashes_outside_rate") == [
        ("corp", "2.9.0", 1, 0, 0),
        ("corp", "2.10.0", 10, 1, 1),
        ("fork", "2.9.0", 1, 0, 0),
    ]
    # Wilson's interval for 1 in 10, worked out by its formula with z = 1.96.
    assert pick(found, "rate", "rate_low", "rate_high")[1] == pytest.approx((0.1, 0.017876, 0.404150), abs=1e-5)
    assert "1.8% to 40.4%" in tflogs("rates", "--store", fleet).stdout


@pytest.mark.parametrize(
    ("arguments", "column", "expected"),
    [
        (["--by", "repository"], "repository", [("a", 1), ("a", 9), ("b", 1), ("c", 0), ("b", 1)]),
        (["--by", "provider,week"], "week", [("2026-W10", 10), ("2026-W11", 1), ("2026-W10", 1)]),
        (["--by", "provider", "--by", "label:s"], "label:s", [("x", 11), ("x", 1)]),
        (["--since", "2026-03-03"], "provider_version", [("2.10.0", 1)]),
        (["--since", "2026-W11", "--until", "2026-03-09T11:00+01:00"], "provider_version", []),
    ],
)
def test_rates_are_split_and_bounded(fleet, arguments, column, expected):
    assert pick(rows("rates", "--store", fleet, *arguments), column, "runs") == expected


@pytest.mark.parametrize("arguments", [["--by", "colour"], ["--since", "yesterday"], ["--format", "xml"]])
def test_wrong_usage_names_the_value(fleet, arguments):
    assert arguments[1] in tflogs("rates", "--store", fleet, *arguments, status=2).stderr


def test_crashes_has_one_row_per_signature(example_store):
    found = rows("crashes", "--store", example_store)
    assert pick(found[:2], "signature", "runs", "versions") == [
        ("v1:random:makeslice:(*idResource).Create", 3, ["3.7.2"]),
        ("v1:random:makeslice:CreateID", 2, ["2.3.0", "3.1.0"]),
    ]
    assert sum(pick(found, "crashes")) == query(example_store, "select count(*) n from crashes")[0]["n"]


def test_search_takes_its_text_literally(example_store):
    found = rows("search", "(*SHUFFLEResource).Create(", "--store", example_store)
    assert pick(found, "provider", "phase") == [("random", "apply")]
    assert rows("search", "%' or '1'='1", "--store", example_store) == []
    limited = tflogs("search", "plugin", "--store", example_store, "--limit", 2)
    assert (len(limited.stdout.splitlines()), "more than these 2" in limited.stderr) == (2, True)
    assert len(rows("search", "plugin", "--store", example_store, "--limit", 0)) > 100


def test_sql_prints_every_type_as_json_and_names_its_errors(example_store):
    sql = (
        "select sum(2) s, 'nan'::double n, timestamptz '2026-03-02 10:00+01' t, any_value(labels) l, 1 a, 2 a from runs"
    )
    assert query(example_store, sql + " where source like '%core.log'") == [
        {
            "s": 2,
            "n": None,
            "t": "2026-03-02T09:00:00Z",
            "l": {"repository": "examples", "team": "platform"},
            "a": 1,
            "a_": 2,
        }
    ]
    assert (
        "no table 'nowhere'; there are crashes, errors"
        in tflogs("sql", "select * from nowhere", "--store", example_store, status=1).stderr
    )
    assert "provider_runs" in pick(query(example_store, "show tables"), "name")


def test_log_text_stays_text(example_store):
    sql = "select '=cmd()' a, -1 b, chr(27) || '[2J' || chr(155) c"
    output = tflogs("sql", sql, "--store", example_store, "--format", "csv").stdout
    assert list(csv.reader(io.StringIO(output)))[1] == ["'=cmd()", "-1", r"\x1b[2J\x9b"]
    assert r"\x1b[2J\x9b" in tflogs("sql", sql, "--store", example_store).stdout


def test_a_flag_beats_the_environment_which_beats_the_settings_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = 'store = "a"\nredact = ["acme"]\nformat = "json"\n[ingest]\nlabel = { team = "x y" }\n'
    (tmp_path / "tflogs.toml").write_text("\ufeff" + settings)
    assert tflogs("ingest", "-", stdin=run()).stdout.startswith("[")
    assert query("a", "select labels from runs") == [{"labels": {"team": "x y"}}]
    assert rows("search", "acme") == []
    monkeypatch.setenv("TFLOGS_STORE", "b")
    tflogs("ingest", "-", stdin=run())
    tflogs("ingest", "-", "--store", "c", stdin=run())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "c", "tflogs.toml"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("redcat = []", "'redcat'; did you mean 'redact'?"),
        ("[rate]", "did you mean 'rates'?"),
        ("store = ", "line 1"),
        pytest.param("redact = " + "[" * 2000 + "]" * 2000, "nested too deeply", id="deep"),
        ("[sql]\nby = 1", "[sql]"),
        ("format = 'xml'", "for 'format' in"),
        pytest.param("store = 0x" + "f" * 5000, "too large", id="huge"),
        ("store = ['a']", "takes one value"),
        ("erase_repository = 'a'", "unknown setting"),
    ],
)
def test_a_bad_settings_file_is_named(tmp_path, text, cause):
    (tmp_path / "my.toml").write_text(text + "\n")
    error = tflogs("--config", tmp_path / "my.toml", "rates", status=2).stderr
    assert "my.toml" in error
    assert cause in error


@pytest.mark.parametrize(
    "text",
    [
        "[[redact]]\npattern = 'acme'",
        "redact = { name = 'acme' }",
        "label = { team = ['a', 'b'] }",
        "keep_provider_text = true",
        "store = false",
    ],
)
def test_a_setting_of_the_wrong_type_is_refused(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tflogs.toml").write_text(text)
    assert "in tflogs.toml" in tflogs("ingest", "-", stdin=run(), status=2).stderr


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\n\r\n"])
def test_line_ends_are_no_part_of_a_variable(store, monkeypatch, end):
    monkeypatch.setenv("TFLOGS_STORE", f"{store}{end}")
    monkeypatch.setenv("TFLOGS_LABEL", f"team=x y{end}tier=1{end}")
    monkeypatch.setenv("TFLOGS_REDACT", f"acme{end}other{end}")
    tflogs("ingest", "-", stdin=run())
    assert query(store, "select labels from runs") == [{"labels": {"team": "x y", "tier": "1"}}]
    assert rows("search", "acme") == []


def test_python_api(fleet):
    store = api.Store(fleet)
    assert store.rates()["runs"].tolist() == pick(rows("rates", "--store", fleet), "runs")
    assert store.rates(by="provider", since=date(2026, 3, 3))["runs"].tolist() == [1]
    assert store.crashes()["runs"].tolist() == [2]
    events = store.table("events", until="2026-03-03")
    assert (str(events["pid"].dtype), str(events["time"].dt.tz)) == ("Int64", "UTC")
    numbers = store.sql("select sum(crashed) as a, case when false then 1 end as b from provider_runs")
    assert list(map(str, numbers.dtypes)) == ["Int64", "Int64"]
    assert store.table("runs")["labels"][0]["s"] == "x"
    with pytest.raises(api.TflogsError, match="no table 'run'"):
        store.table("run")
    with pytest.raises(api.TflogsError, match="'7' is no time"):
        store.rates(since=7)


def test_help_lists_every_command_whole_and_the_first_ones_first():
    listed = re.findall(r"^  ([a-z]+)  +(.*)", tflogs("help").stdout, re.MULTILINE)
    assert [name for name, _ in listed[:3]] == ["explain", "ingest", "ui"]
    assert sorted(name for name, _ in listed) == sorted(main.commands)
    assert not [line for _, line in listed if line.endswith("...")]
    assert tflogs("help", "rates").stdout == tflogs("rates", "--help").stdout


def test_help_loads_no_library_but_click():
    code = "import sys; from tflogs.cli.main import main; list(main.commands.values()); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded & {"click", "msgspec", "pyarrow", "duckdb", "deltalake", "urllib3", "real", "pandas"} == {"click"}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--store", "s", "rates"], "Write --store after the command"),
        (["rates", "--config", "c"], "Write --config before the command"),
        ([__file__], "tflogs explain FILE"),
        (["rates", "--since", "2026-03-02", "--until", "2026-03-02"], "--since must be before --until"),
        (["rates", "--until", "2026-03-01", "--since", "2026-03-02"], "--since must be before --until"),
        (["crashes", "--mute", "example.com/corp/acme@1.0.0"], "such as aws@5.1.0"),
        (["crashes", "--ticket", "acme 1.0.0=https://example.com"], "such as aws@5.1.0"),
        (["rates", "--store", "s3:/bucket"], "a folder or s3://bucket/prefix"),
        (["ingest", __file__, "--store", "feature%2Fdns/store"], "a store's path cannot hold '%2F'"),
        (["rates", "--store", ""], "a folder or s3://bucket/prefix"),
    ],
)
def test_a_slip_gets_advice(arguments, advice):
    assert advice in tflogs(*arguments, status=2).stderr


def test_a_file_is_no_store():
    assert "cannot open the store: Not a directory" in tflogs("ingest", "-", "--store", __file__, status=1).stderr


def test_a_wrong_value_names_the_place_it_came_from(monkeypatch):
    monkeypatch.setenv("TFLOGS_SINCE", "soon")
    assert "for TFLOGS_SINCE: 'soon'" in tflogs("rates", status=2).stderr
    assert "for '--since': 'late'" in tflogs("rates", "--since", "late", status=2).stderr


NUMBER_OPTIONS = [
    (name, option.opts[0])
    for name in main.list_commands(click.Context(main))
    for option in main.commands[name].params
    if isinstance(option.type, click.types.FloatParamType) or option.metavar == "DURATION"
]


@pytest.mark.parametrize("value", ["nan", "-inf", "-1"])
def test_every_number_and_duration_refuses_what_is_no_amount(value):
    for command, flag in NUMBER_OPTIONS:
        assert f"Invalid value for '{flag}'" in tflogs(command, f"{flag}={value}", status=2).stderr


@pytest.mark.parametrize(("command", "flag"), [("search", "--limit"), ("explain", "--most-runs")])
def test_a_count_that_no_query_can_take_is_refused(command, flag):
    assert f"Invalid value for '{flag}'" in tflogs(command, "a", f"{flag}={1 << 64}", status=2).stderr


def test_a_misspelt_variable_gets_a_warning(fleet, monkeypatch):
    for name in ("REDCAT", "SMTP_PASSWORD", "PORT", "SERVICE_HOST", "SERVER_PORT", "SERVER_SERVICE_HOST"):
        monkeypatch.setenv(f"TFLOGS_{name}", "x")
    warning = "tflogs: warning: TFLOGS_REDCAT is no setting; did you mean TFLOGS_REDACT?\n"
    assert tflogs("rates", "--store", fleet).stderr == warning


def test_an_empty_or_partial_answer_says_why(fleet):
    for command in ("rates", "crashes", "regressions"):
        assert "runs from 2026-03-02 to 2026-03-09." in tflogs(command, "--store", fleet, "--since", "2027-W01").stdout
    assert "value for label:taem" in tflogs("rates", "--store", fleet, "--by", "label:taem").stderr
    assert "first in period" in tflogs("crashes", "--store", fleet, "--since", "2026-03-01").stdout


def test_a_server_does_not_start_on_a_store_that_it_cannot_write(store):
    tflogs("ingest", "-", "--store", store, stdin=run())
    (store / "followers").touch()  # permissions would not hold for root
    command = [*COMMAND, "serve", "--listen", "127.0.0.1:0", "--store", store]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (1, f"tflogs: {store}: cannot write to the store: File exists\n")


def test_ctrl_c_ends_a_long_query(fleet, tmp_path):
    begun = tmp_path / "begun.csv"
    endless = "select count(*) from range(1e6::int) a(x), range(1e6::int) b(y) where x::text like '%' || y::text"
    command = [*COMMAND, "sql", f"copy (select 1) to '{begun}'; {endless}", "--store", fleet]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        try:
            eventually(begun.exists, 60, "the query's start")
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()


def test_sql_gives_an_interval_in_seconds_and_the_api_as_a_duration(example_store):
    sql = "select interval '-90.5 seconds' a, interval '1 month 1 day' b, null::interval c, interval 0 day d"
    assert query(example_store, sql) == [{"a": -90.5, "b": 31 * 86400, "c": None, "d": 0}]
    assert tflogs("sql", sql, "--store", example_store, "--format", "csv").stdout == "a,b,c,d\n-90.5,2678400.0,,0.0\n"
    assert api.Store(example_store).sql(sql)["a"].mean().total_seconds() == -90.5


def test_sql_prints_a_map_of_dates_and_refuses_a_time_without_end(example_store):
    counts = tflogs("sql", "select histogram(date '2026-03-02') a", "--store", example_store).stdout
    assert '{"2026-03-02":1}' in counts
    refusal = tflogs("sql", "select 'infinity'::timestamptz", "--store", example_store, status=1).stderr
    assert "outside the years 1 to 9999" in refusal


def test_the_crashes_of_the_core_go_by_the_name_of_its_tool(example_store):
    found = rows("crashes", "--provider", "terraform", "--store", example_store)
    assert set(pick(found, "component")) == {"core"}


def test_the_api_refuses_a_period_that_ends_before_it_begins(example_store):
    with pytest.raises(UsageError, match="since must be before until"):
        api.Store(example_store).advisories(since="2026-03-02", until="2026-03-01")
