"""`tflogs doctor` with the settings of a server."""

import os
import re
import shutil
from datetime import UTC, datetime

import pytest
import trustme

from tests.doctor.support import doctor, fault, results
from tests.search.support import crashed, healthy
from tests.support import example, tflogs
from tests.support.servers import http_server, smtp_server
from tflogs.doctor.store import REMEDIES
from tflogs.enrich.result import UNCOUNTED_REASONS


def ingest_today(store, log, *options):
    today = f"{datetime.now(UTC):%Y-%m-%d}".encode()
    tflogs("ingest", "-", "--store", store, *options, stdin=re.sub(rb"\d{4}-\d\d-\d\d(?=T)", today, log))


@pytest.fixture(scope="module")
def sound_store(tmp_path_factory):
    """A store with a crash of today, in which `doctor` finds no fault on any date."""
    ingest_today(path := tmp_path_factory.mktemp("sound") / "store", crashed().encode())
    return path


def test_each_reason_not_to_count_has_a_remedy():
    assert REMEDIES.keys() == UNCOUNTED_REASONS.keys() - {"open"}


def test_a_store_that_is_not_there_is_not_made(store):
    assert re.match("store: .*no store here.*TFLOGS_STORE", fault(doctor("--store", store)))
    assert not store.exists()


@pytest.mark.parametrize("section", ["serve", "schedule", "collect", "run", "doctor"])
def test_a_section_of_the_settings_file_wins_over_its_top_level(sound_store, tmp_path, section):
    (tmp_path / "tflogs.toml").write_text(f"store = '{sound_store}'\n[{section}]\nstore = 'elsewhere'")
    assert fault(doctor()).startswith("store: elsewhere: no store here")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("keep-raw = '90'", "`tflogs serve` would not start: Invalid value for 'keep_raw' in tflogs.toml"),
        ("[schedule]\nverify-every = '0'", "`tflogs schedule` would not start: Invalid value for 'verify_every'"),
        ("[serve]\ntls-cert = 'missing.pem'", "'missing.pem' does not exist"),
        ("tls-cert = 'tflogs.toml'", "cannot load the certificate"),
        ("tls-key = 'tflogs.toml'", "--tls-key needs --tls-cert"),
        ("keep-indexed = '1d'", "--keep-indexed needs --opensearch"),
        ("listen = '127.0.0.1'", "not a HOST:PORT"),
        ("[serve]\ntoken = 's3cret'\nread-token = 's3cret'", "a read token must differ"),
    ],
)
def test_a_setting_with_which_the_server_would_not_start(sound_store, tmp_path, settings, cause):
    (tmp_path / "tflogs.toml").write_text(settings)
    assert cause in fault([row for row in doctor("--store", sound_store) if row["check"] == "settings"])


def test_right_settings_pass_also_if_a_flag_completes_them(sound_store, tmp_path):
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    (tmp_path / "tflogs.toml").write_text("keep-indexed = '1d'\ntls-cert = 'server.pem'\nread-token = 's3cret'")
    with http_server(lambda *_: (401, b"")) as url:
        assert "settings" not in results(doctor("--store", sound_store, "--opensearch", url))


def test_a_job_is_not_held_to_the_servers_settings(service, tmp_path):
    (tmp_path / "tflogs.toml").write_text("[serve]\ntls-cert = 'missing.pem'")
    assert "settings" not in results(doctor("--server", service.url, TFLOGS_TOKEN="s3cret-send"))


def test_it_tells_why_recent_runs_do_not_count(store):
    ingest_today(store, example("crashed-random-3.7.2-no-log"))
    assert re.match("runs: 1 cannot, for the reason no_run_start.*`tflogs run`", fault(doctor("--store", store)))
    ingest_today(store, example("ok-random-3.6.3-1"))
    rows = [(row["result"], row["detail"][:12]) for row in doctor("--store", store) if row["check"] == "runs"]
    assert rows == [("ok", "1 of 2 runs "), ("warning", "1 cannot, fo")]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_a_folder_that_root_made_in_the_servers_store(store):
    ingest_today(store, example("ok-random-3.6.3-1"))
    for path in (store, *store.rglob("*")):
        os.chown(path, 10001, 10001)
    (store / "lost+found").mkdir()
    assert results(doctor("--store", store))["store"] == "ok"
    (store / "raw" / "2030-01-01").mkdir(mode=0o755)
    assert re.match("store: .*raw/2030-01-01 belongs to another user.*chown", fault(doctor("--store", store)))


@pytest.mark.parametrize("folder", [".", "raw", "runs/_delta_log", "ledgers/schedule/_delta_log"])
@pytest.mark.parametrize("mode", [0o555, 0o655])
def test_a_folder_in_which_the_stores_owner_may_not_write(store, folder, mode):
    ingest_today(store, example("ok-random-3.6.3-1"))
    (store / folder).mkdir(parents=True, exist_ok=True)
    if os.getuid() == 0:  # root may write in any folder
        for path in (store, *store.rglob("*")):
            os.chown(path, 10001, 10001)
    (store / folder).chmod(mode)
    rows = doctor("--store", store)
    (store / folder).chmod(0o755)
    assert results(rows)["store"] == "failed"


@pytest.mark.parametrize("table", ["sources", "crashes"])
@pytest.mark.parametrize("damage", ["no folder", "no file", "cut file"])
def test_a_damaged_table(sound_store, store, table, damage):
    shutil.copytree(sound_store, store)
    file = min((store / table).glob("day=*/*.parquet"))
    if damage == "no folder":
        shutil.rmtree(store / table)
    elif damage == "no file":
        file.unlink()
    else:
        os.truncate(file, 500)
    assert re.match(f"store: {store}/{table}.*(backup|`tflogs verify`)", fault(doctor("--store", store)))


@pytest.mark.parametrize(("megabytes", "result"), [(100, "failed"), (500, "warning")])
def test_a_disk_on_which_a_server_refuses_logs_is_a_failure(sound_store, monkeypatch, megabytes, result):
    usage = shutil.disk_usage(sound_store)._replace(total=1 << 40, free=megabytes << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: usage)
    assert results(doctor("--store", sound_store))["store"] == result


def test_a_full_disk_needs_some_room_before_prune_can_help(sound_store, monkeypatch):
    usage = shutil.disk_usage(sound_store)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: usage)
    assert "free a few megabytes first" in fault(doctor("--store", sound_store))


def test_a_store_on_s3_in_which_nothing_has_arrived_lately(s3_store):
    tflogs("ingest", "-", "--store", s3_store, stdin=re.sub(rb"20\d\d-", b"2020-", example("ok-random-3.6.3-1")))
    rows = doctor("--store", s3_store)
    assert results(rows) == {"log level": "ok", "store": "ok", "runs": "warning", "alerts": "warning"}
    assert "The newest is of 2020-" in rows[2]["detail"]


def test_each_channel_gets_one_message_and_a_broken_one_is_named(sound_store, tmp_path):
    posts = []

    def chat(request, _body):
        posts.append(request.path)
        return 404 if "gone" in request.path else 200, b""

    with http_server(chat) as url, smtp_server() as box:
        (tmp_path / "tflogs.toml").write_text(f"""
            [serve]
            store = "{sound_store}"
            webhook = "{url}/s3cret"
            route = ["team=a {url}/s3cret", "team=b {url}/s3cret-gone", "team=c c@example.com"]
            smtp = "smtp://127.0.0.1:{box.port}"
            mail_from = "tflogs@example.com"
        """)
        assert [row["result"] for row in doctor("--no-messages") if row["check"] == "alerts"] == ["skipped"] * 3
        assert re.match("alerts: .*webhook .* answered 404.*still exists", fault(doctor()))
    assert posts == ["/s3cret", "/s3cret-gone"]
    assert [(mail["To"], mail["Subject"]) for mail in box.mails] == [("c@example.com", "tflogs: a test message")]


def test_a_route_that_matches_no_run_is_named(store):
    ingest_today(store, healthy().encode(), "--label", "team=pay", "--label", "repository=acme/pay")
    labels = ["team=Pay", "repository=acme/*", "teem=pay", "team=pay,repository=other/*"]
    routes = [f"--route={one} https://chat.example/s3cret" for one in labels]
    rows = [row for row in doctor("--store", store, "--no-messages", *routes) if row["check"] == "routes"]
    assert [re.search(r"matches (\S+),", row["detail"])[1] for row in rows] == labels[2:]


def test_a_mail_server_that_is_down(sound_store, nowhere):
    mail = ("--smtp", nowhere.replace("http", "smtp"), "--mail-from", "a@example.com", "--mail-to", "b@example.com")
    assert "TFLOGS_SMTP" in fault(doctor("--store", sound_store, *mail))


@pytest.mark.parametrize(("status", "said"), [(401, "TFLOGS_OPENSEARCH_PASSWORD"), (403, "deploy/opensearch")])
def test_a_cluster_that_refuses(sound_store, status, said):
    login = {"TFLOGS_OPENSEARCH_USER": "me", "TFLOGS_OPENSEARCH_PASSWORD": "s3cret"}
    with http_server(lambda *_: (status, b"")) as url:
        assert said in fault(doctor("--store", sound_store, "--opensearch", url, **login))
