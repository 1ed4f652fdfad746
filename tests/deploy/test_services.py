"""The compose file, the systemd units and the alert rules: their linters, and the commands in them."""

import json
import os
import re
import shlex
import shutil
import sys
from contextlib import ExitStack

import pytest
import urllib3
import yaml

from harness import debian
from harness.conda import UnavailableError
from harness.servers import eventually, free_port, running
from harness.service import COMMAND, Service
from tests.deploy.support import DEPLOY, PLAIN, TOKEN, call, program, read_yaml, together, with_path
from tests.search.test_access import FILE, stub
from tests.support import EXAMPLES, ROOT, query, tflogs
from tflogs.cli.main import main
from tflogs.server.metrics import REFUSALS

pytestmark = together
SECRETS = {"TFLOGS_TOKEN": TOKEN, "DASHBOARDS_PASSWORD": "a $ecret; it's {long}"}
SERVER, COLLECTOR = "tflogs-server.service", "tflogs-collector@.service"


def compose(secrets, status=0):
    arguments = ["--file", DEPLOY / "compose/compose.yaml", "--env-file", os.devnull, "config", "--format", "json"]
    return call(program("docker-compose==5.5.1"), *arguments, env=secrets, status=status)


@pytest.fixture(scope="module")
def stack():
    return json.loads(compose(SECRETS).stdout.replace("$$", "$"))


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(missing):
    assert missing in compose(SECRETS | {missing: ""}, status=1).stderr


def test_compose_publishes_only_what_asks_for_a_secret(stack):
    services = stack["services"]
    published = {(name, port["host_ip"]) for name, one in services.items() for port in one.get("ports", ())}
    assert published == {("tflogs", "127.0.0.1"), ("gate", "127.0.0.1")}
    for name in ("opensearch", "dashboards"):
        assert all(stack["networks"][network].get("internal") for network in services[name]["networks"])
    assert services["tflogs"]["build"] == {"context": str(ROOT.resolve()), "dockerfile": "deploy/Dockerfile"}
    assert services["tflogs"]["environment"].keys() <= {option.envvar for option in main.commands["serve"].params}


def test_compose_imports_the_dashboards(stack):
    with stub() as (url, heard):
        tflogs(
            *(word.replace("http://dashboards:5601", url) for word in stack["services"]["import-dashboards"]["command"])
        )
    assert FILE in heard[0].body


def test_the_gate_lets_only_the_password_through(stack, tmp_path):
    gate, port, log = stack["services"]["gate"], free_port(), tmp_path / "log"
    environment = PLAIN | {
        name: str(tmp_path) if value == "/tmp" else value for name, value in gate["environment"].items()
    }
    [volume] = gate["volumes"]
    command = [word.replace(volume["target"], f"{tmp_path}/Caddyfile") for word in gate["command"]]
    with stub() as (dashboards, heard), urllib3.PoolManager() as pool:
        text = (DEPLOY / "compose/Caddyfile").read_text().replace("dashboards:5601", dashboards)
        (tmp_path / "Caddyfile").write_text(
            text.replace(f":{gate['ports'][0]['target']} {{", f":{port} {{\nbind 127.0.0.1")
        )
        environment = with_path(environment, program("caddy==2.11.2").parent)
        with running(command, log, lambda: "server running" in log.read_text(), env=environment):
            logins = [None, "admin:admin", f"admin:{SECRETS['DASHBOARDS_PASSWORD']}"]
            headers = [urllib3.make_headers(basic_auth=login) for login in logins]
            statuses = [pool.request("GET", f"http://127.0.0.1:{port}/app", headers=one).status for one in headers]
    assert statuses == [401, 401, 200]
    assert [(request.path, request.headers["authorization"]) for request in heard] == [("/app", None)]


@pytest.mark.parametrize("name", [SERVER, COLLECTOR])
def test_a_unit_is_valid_and_confined(name, tmp_path):
    if not shutil.which("systemd-analyze"):
        raise UnavailableError("systemd-analyze is not installed")
    unit = tmp_path / name.replace("@", "@runner")
    unit.write_text((DEPLOY / "systemd" / name).read_text().replace("/opt/tflogs/bin/tflogs", *COMMAND))
    assert name.partition("@")[0] not in call("systemd-analyze", "verify", unit).stderr
    call("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)  # in tenths: 2.0 of 10


def started(name, root, executable, settings):
    """Runs the unit's command as systemd would, with its folders under `root`. Of the sandbox it has only one rule."""
    text = re.sub("/var/", f"{root}/var/", (DEPLOY / "systemd" / name).read_text()).replace("%i", "runner")
    unit = dict(re.findall(r"^(\w+)=(.*)", text, re.M))
    (root / "var/lib" / unit["StateDirectory"]).mkdir(parents=True)
    environment = PLAIN | dict(pair.split("=") for pair in unit["Environment"].split()) | settings
    line = re.sub(r"\$(\w+)", lambda name: environment[name[1]], unit["ExecStart"])
    # MemoryDenyWriteExecute is the rule that a library is likeliest to break. Linux has this call since 6.3.
    deny = "import ctypes, os, sys; ctypes.CDLL(None).prctl(65, 1, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", deny, executable, *shlex.split(line)[1:]]
    return running(command, root / f"{name}.log", lambda: True, env=environment, cwd=unit.get("WorkingDirectory", "/"))


def test_the_units_carry_a_log_from_a_file_to_the_store(collector, tmp_path):
    address, store = f"127.0.0.1:{free_port()}", tmp_path / "var/lib/tflogs/store"
    shipping = {"TFLOGS_SERVER": f"http://{address}", "LOG_GLOBS": f"{tmp_path}/none/* {tmp_path}/builds/**/*.log"}
    with ExitStack() as units:
        server = units.enter_context(started(SERVER, tmp_path, *COMMAND, {"TFLOGS_LISTEN": address, **SECRETS}))
        eventually(lambda: "listening" in (tmp_path / f"{SERVER}.log").read_text())
        tail = units.enter_context(started(COLLECTOR, tmp_path, collector, shipping | SECRETS))
        (tmp_path / "builds/7").mkdir(parents=True)
        shutil.copy(EXAMPLES / "crashed-random-3.7.2.log", tmp_path / "builds/7")
        assert eventually(lambda: query(store, "select provider from crashes")) == [{"provider": "random"}]
        for process in (tail, server):
            process.terminate()
            assert process.wait(45) == 0


@pytest.fixture(scope="module")
def promtool():
    return debian.unpack("prometheus") / "usr/bin/promtool"


def test_the_alerts_read_what_the_server_exports(promtool, tmp_path):
    call(promtool, "check", "rules", "--lint-fatal", DEPLOY / "prometheus/alerts.yml")
    service = Service(tmp_path, tmp_path / "store", "--opensearch", f"http://127.0.0.1:{free_port()}")
    with service.running(), urllib3.PoolManager() as pool:
        exported = pool.request("GET", f"{service.url}/metrics").data.decode()
    expressions = " ".join(rule["expr"] for rule in read_yaml("prometheus/alerts.yml")["groups"][0]["rules"])
    assert set(re.findall(r"tflogs_\w+", expressions)) <= set(re.findall(r"^tflogs_\w+", exported, re.M))
    assert {one for reasons in re.findall(r'reason=~?"(.*?)"', expressions) for one in reasons.split("|")} == set(
        REFUSALS
    )


def refusals(reason):
    return f'tflogs_refusals_total{{reason="{reason}"}}'


# For each alert a series of 61 values when all is well or the trouble passes, and when it does not.
ALERTS = [
    ("TflogsDown", 'up{job="tflogs"}', "1x57 0 0", "1x50 0x9"),
    ("TflogsDown", 'up{job="tflogs"}', "1x60", "1x40 stale"),
    ("TflogsCannotStore", refusals("disk_full"), "0 3x59", "0x57 1 1"),
    ("TflogsOverloaded", refusals("busy"), "0x55 9x4", "0+1x60"),
    ("TflogsTokenRefused", refusals("unauthorized"), "0x40 9x19", "0+1x60"),
    ("TflogsChunksRefused", refusals("malformed"), "0x30 2x29", "0+1x60"),
    ("TflogsCommitsFailing", "tflogs_enrich_failures_total", "0x50 1x9", "0+20x60"),
    ("TflogsLagging", "tflogs_lag_seconds", "3x55 400x4", "0+60x60"),
    ("TflogsIndexingStuck", "tflogs_index_failing", "0x55 1x4", "1x60"),
    ("TflogsIndexingStuck", "tflogs_index_batches_behind", "1x60", "0+20x60"),
    ("TflogsDocumentsRejected", "tflogs_index_rejected_documents", "4x30 0x29", "0x30 1x29"),
    ("TflogsUpkeepOverdue", "tflogs_upkeep_overdue_seconds", "7200+60x60", "84000+60x60"),
    ("TflogsSilent", "tflogs_chunks_received_total", "0+1x12 12x48", "0+1x2 2x58"),
]


def test_each_alert_is_tried():
    rules = read_yaml("prometheus/alerts.yml")["groups"][0]["rules"]
    assert {alert for alert, *_ in ALERTS} == {rule["alert"] for rule in rules}


@pytest.mark.parametrize(("alert", "series", "good", "bad"), ALERTS)
def test_an_alert_fires_on_its_trouble_and_not_before(promtool, tmp_path, alert, series, good, bad):
    minutes = 80 if alert == "TflogsSilent" else 1
    firing = {"expr": f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})', "eval_time": f"{60 * minutes}m"}
    cases = [
        {
            "interval": f"{minutes}m",
            "input_series": [{"series": series, "values": values}],
            "promql_expr_test": [firing | {"exp_samples": samples}],
        }
        for values, samples in ((good, []), (bad, [{"labels": "{}", "value": 1}]))
    ]
    rules = {"rule_files": [str(DEPLOY / "prometheus/alerts.yml")], "evaluation_interval": f"{minutes}m"}
    (tmp_path / "test.yml").write_text(yaml.safe_dump(rules | {"tests": cases}))
    call(promtool, "test", "rules", tmp_path / "test.yml")
